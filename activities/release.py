from gatepost import Context, Result


async def gate(ctx: Context) -> Result:
    if ctx.reply and ctx.reply.approved:
        return Result.done("approved")
    if ctx.reply and ctx.reply.rejected:
        return Result.rejected(ctx.reply.text)
    return Result.interrupted("Please approve or reject this plan")


async def execute(ctx: Context) -> Result:
    return Result.done("done")
