"""The published JSON Schemas. `python -m tests.docs.test_schemas` writes them again."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic.json_schema import GenerateJsonSchema

from gatepost import App, Event, Graph, Invalid, Message, Policy, Refused, Result, action
from gatepost.core.engine.signal_parser import read_signal
from gatepost.core.model import ids
from gatepost.core.model.receipt import Receipt
from gatepost.core.model.serialization import Since
from gatepost.core.model.signals import (
    CommentSignal,
    Decision,
    EventSignal,
    MalformedSignal,
    MessageSignal,
    ReassignSignal,
)
from gatepost.core.model.start_input import Allow, DirectCall, Start, read_start
from gatepost.listeners.webhook import WebhookBody
from tests.cli.shell import Shell

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"
VERSION = 1


class Sending(GenerateJsonSchema):
    def timedelta_schema(self, schema):
        return {"type": ["string", "number"], "description": "Seconds, or text such as 90s, 4h, 2 days or PT4H."}


class Reading(GenerateJsonSchema):
    """Every field of the first release is there, and a later release may add more."""

    def field_is_required(self, field, total):
        return "serialization_exclude_if" not in field

    def model_schema(self, schema):
        made = super().model_schema(schema)
        made.pop("additionalProperties", None)
        fields = schema["cls"].model_fields.items()
        later = {name for name, field in fields if any(isinstance(mark, Since) for mark in field.metadata)}
        made["required"] = [name for name in made["required"] if name not in later]
        return made


def sent(model, *other_forms, **rules):
    made = model.model_json_schema(schema_generator=Sending) | rules
    if not other_forms:
        return made
    outer = {key: made.pop(key) for key in ("title", "description", "$defs") if key in made}
    return {"anyOf": [{"type": list(other_forms)}, made], **outer}


def read(model):
    return model.model_json_schema(mode="serialization", schema_generator=Reading)


def resume():
    made = sent(Decision, "string", anyOf=[{"required": [key]} for key in ("decision", "text", "messages", "data")])
    named = ["decision", "request_id", "by"]
    comment = sent(CommentSignal, required=named, oneOf=[{"required": [key]} for key in ("text", "comment")])
    for form in (comment, sent(ReassignSignal, required=[*named, "to"])):
        del form["$defs"]
        for unused in ("messages", "data", "params", "lease"):
            del form["properties"][unused]
        made["anyOf"].append(form)
    return made


def message():
    made = sent(MessageSignal, "string")
    made["anyOf"].append(sent(EventSignal))
    return made


def schemas():
    made = {
        "start": sent(Start, "string", "null"),
        "allow": sent(Allow),
        "call": sent(DirectCall),
        "resume": resume(),
        "message": message(),
        "receipt": read(Receipt),
        "event": read(Event),
        "webhook": read(WebhookBody),
    }
    return {
        name: {"$schema": Sending.schema_dialect, "$id": f"urn:gatepost:{name}:{VERSION}", **schema}
        for name, schema in made.items()
    }


def published(name):
    return Draft202012Validator(json.loads((SCHEMAS / f"{name}.json").read_bytes()))


def test_the_published_schemas_are_current():
    for name, schema in schemas().items():
        Draft202012Validator.check_schema(schema)
        assert published(name).schema == schema, __doc__


def engine_takes(name, payload):
    data = [json.dumps(payload).encode()]
    if name in ("resume", "message"):
        return not isinstance(read_signal(name, data), MalformedSignal)
    try:
        read_start(ids.APPROVAL if name == "allow" else "graph", data)
    except Invalid:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "payload", "valid"),
    [
        ("start", "Ship it?", True),
        ("start", None, True),
        ("start", {"input": {"order": "A-17"}, "state": {"n": 1}, "by": "sam"}, True),
        ("start", {"order": "A-17"}, False),
        ("start", {"input": [{"role": "boss"}]}, False),
        ("start", 7, False),
        ("allow", {"prompt": "Pay?", "action": "pay", "policy": {"timeout": "4h", "remind_every": 90}}, True),
        ("allow", {"prompt": "Pay?", "action": "pay", "policy": {"quorum": 0}}, False),
        ("allow", {"prompt": "Pay?"}, False),
        ("allow", "Pay?", False),
        ("resume", "approve", True),
        ("resume", {"decision": "claim", "by": "ana", "lease": "5 min"}, True),
        ("resume", {"data": False}, True),
        ("resume", {"by": "ana"}, False),
        ("resume", {"decision": "maybe"}, False),
        ("resume", {"decision": "approve", "revision": "2"}, False),
        ("resume", {"approved": True}, False),
        ("resume", {"decision": "comment", "request_id": "r~1", "by": "ana", "text": "Why?"}, True),
        ("resume", {"decision": "comment", "request_id": "r~1", "by": "ana"}, False),
        ("resume", {"decision": "comment", "by": "ana", "text": "Why?"}, False),
        ("resume", {"decision": "reassign", "request_id": "r~1", "by": "ana", "to": "ben"}, True),
        ("resume", {"decision": "reassign", "request_id": "r~1", "by": "ana"}, False),
        ("resume", {"decision": "approve", "request_id": "r~1", "by": "ana", "to": "ben"}, False),
        ("allow", {"prompt": "Pay?", "action": "pay", "policy": {"stages": [{"quorum": 2}], "reassign": True}}, True),
        ("message", "hello", True),
        ("message", {"text": "hello", "id": "m-1"}, True),
        ("message", {"id": "m-1"}, False),
        ("message", {"topic": "goods"}, True),
        ("message", {"topic": "goods", "data": [1], "text": "Dented", "by": "dock"}, True),
        ("message", {"text": "hello", "data": [1]}, False),
        ("message", {"topic": 7}, False),
    ],
)
def test_the_schemas_and_the_engine_agree(name, payload, valid):
    assert (published(name).is_valid(payload), engine_takes(name, payload)) == (valid, valid)


@action(policy=Policy(timeout=timedelta(hours=1), editable=True))
async def pay(amount: int) -> str:
    return "paid"


async def talk(ctx):
    if ctx.reply:
        return Result.propose(pay.call(ctx.reply.data))
    return Result.interrupted("How much?", expects=int) if ctx.messages[-1].text == "pay" else Result.listen("Yes?")


async def test_what_crosses_a_real_server_fits_them(temporal, tmp_path):
    client = await temporal.serve(App(Graph("talk").add_node("talk", talk, actions=[pay]), actions=[pay]))
    run_id = (await client.invoke("talk", [Message(role="user", text="hello")], state={"n": 1}, by="sam")).run_id
    await client.send(run_id, "pay", by="sam", id="sent")
    await client.wait(run_id)
    [request] = (await client.resume(run_id, data=40, id="answered")).requests
    with pytest.raises(Refused):
        await client.approve(request.id, by="sam", id="refused")
    await client.claim(request.id, by="ana", lease=timedelta(minutes=1), id="claimed")
    await client.approve(request.id, by="ana", groups=["finance"], comment="Less", params={"amount": 30}, id="edited")
    assert (await client.wait(run_id)).status == "completed"
    allowed = await client.allow("Pay?", "pay", "40", risk="low", by="sam")
    guarded = await client.allow("Pay?", "pay", {}, policy=Policy(reviewers=["ana"], timeout=timedelta(hours=1)))

    called = await client.propose(pay.call(40), by="sam", reason="It is due")

    crossed = []
    for start, each in [
        ("start", run_id),
        ("call", called.run_id),
        ("allow", allowed.run_id),
        ("allow", guarded.run_id),
    ]:
        async for event in client.temporal.get_workflow_handle(each).fetch_history_events():
            signal = event.workflow_execution_signaled_event_attributes
            payloads = [*event.workflow_execution_started_event_attributes.input.payloads, *signal.input.payloads]
            crossed += [(signal.signal_name or start, json.loads(payload.data)) for payload in payloads]
    handle = client.temporal.get_workflow_handle(run_id)
    crossed += [("receipt", await handle.query("receipt", id)) for id in ("sent", "answered", "refused", "edited")]
    crossed += [("event", event) for event in (await Shell(tmp_path, client)("audit", run_id, "--json")).json]

    assert {name for name, _ in crossed} == schemas().keys() - {"webhook"}  # the tests of webhooks check that one
    for name, payload in crossed:
        published(name).validate(payload)
    settled = await client.temporal.get_workflow_handle(allowed.run_id).result()
    Draft202012Validator({"$ref": "#/$defs/Request", "$defs": published("event").schema["$defs"]}).validate(settled)


if __name__ == "__main__":
    for name, schema in schemas().items():
        (SCHEMAS / f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n")
