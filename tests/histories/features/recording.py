"""What the features share."""

from gatepost import Graph, Result
from tests.core.engine.parts import reaches, returns

FEATURES = {}
WITH_A_STORE = {"payload_store"}


def feature(record):
    FEATURES[record.__name__] = record
    return record


def proposing(*calls):
    return Graph("g").add_node("plan", returns(Result.propose(calls, reason="It is due")), actions=[calls[0].action])


async def begin(stage, run_id, graph, state=None, **options):
    return await (await stage.serve(graph, **options)).invoke("g", "Go", run_id=run_id, state=state, by="sam")


async def ends(stage, run_id, status="completed"):
    await reaches(stage.client, run_id, status)
