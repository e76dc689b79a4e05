from datetime import timedelta

from pydantic import BaseModel, Field

from gatepost import Context, Result, Risk, action


class Goods(BaseModel):
    """The data of the event that the warehouse sends."""

    parcels: int = Field(gt=0)


class Delivery(BaseModel):
    order: str = "PO-17"
    chase_after: timedelta = timedelta(days=3)
    chased: int = 0


@action(risk=Risk.LOW)
async def remind_supplier(order: str) -> str:
    """Ask a supplier where the goods are."""
    return f"Asked after {order}."


async def receive(ctx: Context[Delivery]) -> Result:
    if ctx.received:
        return Result.done(f"{ctx.state.order} arrived in {ctx.received.data_as(Goods).parcels} parcel(s).")
    return Result.listen(topic="goods", expects=Goods, timeout=ctx.state.chase_after)


async def chase(ctx: Context[Delivery]) -> Result:
    return Result.propose(remind_supplier.call(order=ctx.state.order), state={"chased": ctx.state.chased + 1})
