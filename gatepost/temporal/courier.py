"""Delivers events to listeners from workflows of their own, one per run and lane, so that no run waits."""

import asyncio
from collections import deque
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from gatepost.core.app import App
from gatepost.core.driver import Mail
from gatepost.core.errors import describe
from gatepost.listeners.lanes import FIRST_RETRY, GIVE_UP, LONGEST_RETRY, Lanes, Parcel
from gatepost.temporal.client import Client
from gatepost.temporal.payloads import unwrap, wrap

DELIVER = "gatepost.deliver"
ATTEMPT = timedelta(seconds=60)


@workflow.defn(name=DELIVER, sandboxed=False)
class CourierWorkflow:
    def __init__(self) -> None:
        self._parcels: deque[Parcel] = deque()

    @workflow.signal
    def parcel(self, parcel: RawValue) -> None:
        self._parcels.append(Parcel.model_validate_json(unwrap(parcel)))

    @workflow.run
    async def run(self) -> None:
        while self._parcels:
            parcel = self._parcels.popleft()
            for event in parcel.events:
                try:
                    await workflow.execute_activity(
                        DELIVER,
                        wrap(parcel.model_copy(update={"events": (event,)})),
                        start_to_close_timeout=ATTEMPT,
                        schedule_to_close_timeout=GIVE_UP,
                        retry_policy=RetryPolicy(FIRST_RETRY, 2, LONGEST_RETRY),
                        summary=f"Event {event.seq}: {event.kind}",
                    )
                except ActivityError:
                    workflow.logger.error("Gave up on event %d of run %s", event.seq, event.run_id)


class Courier:
    """The worker's side: starts couriers, and calls the listeners for them."""

    def __init__(self, app: App, client: Client) -> None:
        self._lanes, self._client = Lanes(app), client
        self.check_callback = self._lanes.check_callback

    async def post(self, mail: Mail) -> None:
        await asyncio.gather(*(self._send(mail.run_id, parcel) for parcel in self._lanes.sort(mail)))

    async def _send(self, run_id: str, parcel: Parcel) -> None:
        await self._client.temporal.start_workflow(
            DELIVER,
            id=f"{DELIVER}/{parcel.lane[:30]}/{run_id}",
            task_queue=self._client.task_queue,
            start_signal="parcel",
            start_signal_args=[wrap(parcel)],
        )

    @activity.defn(name=DELIVER)
    async def deliver(self, arg: RawValue) -> None:
        parcel = Parcel.model_validate_json(unwrap(arg))
        try:
            await self._lanes.deliver(parcel, parcel.events[0])
        except Exception as error:
            raise ApplicationError(f"Listener {parcel.lane!r} raised {describe(error)}") from error
