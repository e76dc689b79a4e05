from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from pydantic import BaseModel

from gatepost import Context, Policy, Result, Risk, action, append
from gatepost.preview import Diff, Link

Region = Literal["eu", "us", "asia"]

TWO_OF_THREE = Policy(
    reviewers=["ana", "ben", "chloe"],
    quorum=2,
    timeout=timedelta(hours=2),
    remind_every=timedelta(minutes=30),
    escalate_after=timedelta(hours=1),
    escalate_to=["group:on-call"],
)


# What a real app would read from its cluster.
LIVE = {"image": "shop:2.3.0", "regions": ["asia", "eu", "us"], "replicas": 3}


class Rollout(BaseModel):
    version: str = "1.0.0"
    frozen: list[Region] = []
    """The regions under a change freeze. The check of each asks a person."""
    overnight: bool = False
    """Whether it is approved now, and ships tomorrow at 02:00 UTC."""
    image: str = ""
    cleared: list[Region] = []


@action(risk=Risk.HIGH, policy=TWO_OF_THREE, idempotent=True)
async def ship(image: str, regions: list[Region]) -> str:
    """Roll an image out to production."""
    return f"{image} is live in {', '.join(regions)}."


@ship.preview
async def changes(image: str, regions: list[Region]) -> list[Diff | Link]:
    after = LIVE | {"image": image, "regions": sorted(regions)}
    return [Diff(LIVE, after), Link(f"https://ci.example.com/builds/{image}", "The build")]


async def build(ctx: Context[Rollout]) -> Result:
    image = f"shop:{ctx.state.version}"
    return Result.done(f"Built {image}.", state={"image": image})


def check(region: Region) -> Callable[[Context[Rollout]], Awaitable[Result]]:
    async def check_region(ctx: Context[Rollout]) -> Result:
        if region not in ctx.state.frozen or (ctx.reply and ctx.reply.approved):
            return Result.done(f"{region} is clear.", state={"cleared": append(region)})
        if ctx.reply and ctx.reply.rejected:
            return Result.rejected(f"The freeze in {region} holds.")
        return Result.interrupted(f"{region} is under a change freeze. Deploy {ctx.state.image} there anyway?")

    return check_region


async def promote(ctx: Context[Rollout]) -> Result:
    call = ship.call(image=ctx.state.image, regions=ctx.state.cleared)
    if ctx.state.overnight:
        call = call.not_before(datetime.combine(datetime.now(UTC) + timedelta(days=1), time(2), UTC))
    return Result.propose(call, reason="The build passed, and every region is clear.")


async def announce(ctx: Context[Rollout]) -> Result:
    return Result.done(ctx.outcomes[0].result)
