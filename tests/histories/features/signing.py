"""Signed decisions. The keys are gone once a history is recorded, and no replay needs them."""

import os
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from gatepost import Policy, Refused
from tests.core.engine.parts import roll_over
from tests.histories.features.recording import ends, feature
from tests.signing.parts import FINANCE, Keyring, ask, bank, send
from tests.signing.test_reports import answer, in_doubt, report


@contextmanager
def trusting():
    with TemporaryDirectory() as folder:
        keys = Keyring(Path(folder))
        with patch.dict(os.environ, GATEPOST_TRUSTED_KEYS=str(keys.trusted)):
            yield keys


@feature
async def signed_votes(stage, run_id):
    stage.rollover_events = 60
    with trusting() as keys:
        await stage.serve(bank([]))
        request, client = await ask(stage, run_id), keys.client(stage)
        good = await keys.signed(stage, request, params={"amount": 30})
        await client.reassign(request.id, by="ben", to="eve", **FINANCE)
        await send(stage, run_id, {"text": "Hello", "id": good["id"]}, "message")
        for signal in (good | {"signature": None}, good, good | {"by": "cy"}):
            await send(stage, run_id, signal)
        await roll_over(stage, run_id)
        await client.approve(request.id, by="eve", revision=2)
        await ends(stage, run_id)


@feature
async def vote_from_before_the_keys(stage, run_id):
    await stage.serve(bank([]))
    request = await ask(stage, run_id)
    await stage.client.approve(request.id, by="ana", **FINANCE)
    with trusting() as keys:
        await stage.serve(bank([]))
        client = keys.client(stage)
        await client.approve(request.id, by="ben", **FINANCE)
        [again] = (await client.wait(run_id)).requests
        for name in ("ana", "ben"):
            await client.approve(again.id, by=name, **FINANCE)
        await ends(stage, run_id)


@feature
async def signed_grant(stage, run_id):
    with trusting() as keys:
        await stage.serve(bank([], Policy(reviewers=["group:finance"], standing=timedelta(hours=1))))
        terms = {"lease": "15s", "budget": {"amount": 100}, "by": "ana", "id": "grant-1", **FINANCE}
        with suppress(Refused):
            await stage.client.grant("refund", **terms)
        await keys.client(stage, "ana").grant("refund", **terms)
        await stage.client.call("refund", {"order": "A-17", "amount": 40}, run_id=run_id, by="sam")


@feature
async def report_where_keys_are_trusted(stage, run_id):
    with trusting() as keys:
        approval, question = await in_doubt(stage, keys, run_id)
        await answer(stage, keys, question, False)
        [question] = (await report(stage, approval, "done", approval.id)).requests
        await answer(stage, keys, question, True)
        await ends(stage, run_id)
