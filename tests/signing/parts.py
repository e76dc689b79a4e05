"""A bank whose workers trust a few keys, and a program in another language that signs for itself."""

import base64
import json
from dataclasses import replace
from uuid import uuid4

from gatepost import App, Policy, Risk, action
from gatepost.core.client.base import BaseClient
from gatepost.core.engine.action_jobs import ActionJobs
from gatepost.core.model.signing import call_digest
from gatepost.keys import make_key, read_key, signing_key_of
from tests.stages import eventually

SPEAKS_FOR = {"inbox": ["*"], "ana": ["Ana", "group:finance"]}
FINANCE = {"groups": ["finance"]}
TWO = Policy(reviewers=["group:finance"], quorum=2, editable=["amount"], reassign=True)


class Keyring:
    """The keys `inbox` and `ana` are trusted, and `stranger` is not."""

    def __init__(self, folder):
        self.folder, self.trusted = folder, folder / "trusted.toml"
        for name in [*SPEAKS_FOR, "stranger"]:
            make_key(self[name])
        self.trust()

    def __getitem__(self, name):
        return self.folder / f"{name}.key"

    def trust(self, *names, **retired):
        entries = [
            f'[[keys]]\nid = "{name}"\nfile = "{name}.key.pub"\nspeaks_for = {json.dumps(SPEAKS_FOR[name])}\n'
            + (f"retired = {retired[name].isoformat()}\n" if name in retired else "")
            for name in names or SPEAKS_FOR
        ]
        self.trusted.write_text("\n".join(entries))

    def client(self, stage, name="inbox"):
        return BaseClient(stage.client._backend, signing_key_of(self[name]))

    def jws(self, claims, name="inbox", header=None):
        """Made with no JOSE library, and spelt otherwise than our client would."""
        parts = [json.dumps(each, indent=1).encode() for each in (header or {"alg": "Ed25519"}, claims)]
        text = b".".join(map(b64, parts))
        return (text + b"." + b64(read_key(self[name], private=True).sign(text))).decode()

    async def signed(self, stage, request, name="inbox", header=None, claims=None, **fields):
        """A `resume` signal, by default an approval by ana in finance."""
        usual = {"request_id": request.id, "decision": "approve", "by": "ana", **FINANCE, "id": uuid4().hex}
        fields = {key: value for key, value in (usual | fields).items() if value is not None}
        backend = stage.client._backend
        payload = {
            "signal": fields,
            "iat": int(backend.grants.now.timestamp()),
            "call": call_digest(request),
            "execution": (await backend.read(request.run_id)).view.first_execution_id,
            "namespace": backend.namespace or "",
        }
        return fields | {"signature": self.jws(payload | (claims or {}), name, header)}


class Liar:
    """Makes runs give their actions other inputs. `honest` are those that they would have given."""

    def __init__(self, monkeypatch):
        self.honest, self.changes, make = [], {}, ActionJobs.task

        def task(jobs, job, id):
            made = make(jobs, job, id)
            if made.input.task != "act":
                return made
            self.honest.append(made.input)
            return replace(made, input=made.input.model_copy(update=self.changes))

        monkeypatch.setattr(ActionJobs, "task", task)

    def present(self, input):
        self.changes = {"signatures": input.signatures, "request_id": input.request_id}


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def refunding(paid, policy=TWO, risk=Risk.MEDIUM, **options):
    @action(risk=risk, policy=policy, **options)
    async def refund(order: str, amount: int) -> str:
        paid.append((order, amount))
        return "paid"

    return refund


def bank(*args, **options):
    return App(actions=[refunding(*args, **options)])


async def ask(stage, run_id=None, amount=40, by="sam"):
    run = await stage.client.propose("refund", {"order": "A-17", "amount": amount}, run_id=run_id, by=by)
    return run.requests[0]


async def receipts(stage, run_id):
    return [event.receipt for event in await stage.client.audit(run_id) if event.receipt]


async def send(stage, run_id, fields, name="resume"):
    """Send it as any program could, and return its receipt."""
    before = len(await receipts(stage, run_id))
    await stage.signal(run_id, json.dumps(fields).encode(), name)

    async def newer():
        return (await receipts(stage, run_id))[before:]

    return (await eventually(newer))[0]


async def withheld(stage, run_id):
    return " ".join(each.text for each in await stage.client.audit(run_id) if each.kind == "action.withheld")
