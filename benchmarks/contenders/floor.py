"""The least that a hand-written workflow must add to keep gatepost's promises.

Its request is listed, and who decided is in its history, so both can be read with no worker. Whoever answers reads the
verdict there. It checks nothing, and knows that the run ends after one answer, so a real one would cost more.
"""

from contextlib import aclosing, asynccontextmanager

from temporalio import workflow

from benchmarks.contenders.by_hand import ACTIVITIES, Chat, execute, gate, plan, step
from benchmarks.contenders.on_temporal import Pausing, Workflows, connected
from gatepost.temporal import search_attributes
from gatepost.temporal.workflows.attributes import INBOX, STATUS


@workflow.defn(sandboxed=False)
class Gate(Pausing):
    @workflow.run
    async def run(self, local: bool) -> str:
        planned = await step(local, plan, "Ship it?")
        while not await step(local, gate, self.reply or ""):
            await self.ask()
        done = await step(local, execute, planned)
        workflow.upsert_search_attributes([STATUS.value_set("completed")])
        return done

    async def ask(self):
        workflow.upsert_search_attributes([STATUS.value_set("waiting"), INBOX.value_set("open")])
        workflow.upsert_memo({"question": "Approve?"})
        self.asked, self.reply = True, None
        await workflow.wait_condition(lambda: self.reply is not None)
        workflow.upsert_search_attributes([STATUS.value_set("running"), INBOX.value_unset()])
        workflow.upsert_memo({"question": None, "receipt": self.reply})


class WithReceipts(Workflows):
    async def resume(self, id):
        handle = self.client.get_workflow_handle(id)
        await handle.signal("resume", "approve")
        async with aclosing(_memo_changes(handle)) as changes:
            async for fields in changes:
                if "receipt" in fields:
                    break
        assert await handle.result() == "done"


async def _memo_changes(handle):
    async for event in handle.fetch_history_events(wait_new_event=True):
        yield event.workflow_properties_modified_event_attributes.upserted_memo.fields


@asynccontextmanager
async def serve(address, variant, queue=None, *, works=True):
    async with connected(address, queue, works, workflows=[Gate, Chat], activities=ACTIVITIES) as (client, queue):
        await search_attributes.register(client)
        yield WithReceipts(client, queue, variant == "local")
