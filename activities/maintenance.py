from datetime import date, timedelta

from pydantic import BaseModel, Field

from gatepost import Context, Policy, Result


class Window(BaseModel, extra="forbid"):
    """The answer's type, from which the inbox makes its form."""

    day: date
    minutes: int = Field(ge=5, le=480, description="How long the service may be down")
    notify_customers: bool = True


class Maintenance(BaseModel):
    answer_within: timedelta = timedelta(hours=8)
    window: Window | None = None


async def pick_window(ctx: Context[Maintenance]) -> Result:
    if ctx.reply:
        return Result.done(state={"window": ctx.reply.data_as(Window)})
    return Result.interrupted(
        "When may the service go down, and for how long?",
        expects=Window,
        params={"minutes": 30},
        policy=Policy(timeout=ctx.state.answer_within),
    )


async def book(ctx: Context[Maintenance]) -> Result:
    window = ctx.state.window
    assert window is not None
    return Result.done(f"Booked {window.minutes} minutes on {window.day}.")


async def postpone(ctx: Context[Maintenance]) -> Result:
    return Result.done("Nobody picked a window in time, so the work is postponed.")
