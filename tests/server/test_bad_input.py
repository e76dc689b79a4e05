import asyncio
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from gatepost import Invalid, Unavailable
from gatepost.server.cache import OpenRequests
from gatepost.server.settings import ServerSettings
from gatepost.server.token_file import save, with_entry
from gatepost.server.tokens import hashed, new_token
from tests.server.conftest import Office, refusal
from tests.server.shop import app
from tests.server.sites import SECRET, bearer, listening
from tests.stages import eventually

BODIES = {
    "cut short": (b'{"a": ', 400, "not valid JSON"),
    "not text": (b'{"a": "\xff"}', 400, "not valid JSON"),
    "half a character": (b'{"a": "\\ud800"}', 400, "not JSON"),
    "not a number": (b'{"a": NaN}', 400, "NaN"),
    "too exact": (b'{"a": 0.12345678901234567890}', 400, "send it as a string"),
    "endless digits": (b'{"a": ' + b"9" * 100_000 + b"}", 400, "digits"),
    "a key twice": (b'{"a": 1, "a": 2}', 400, "twice"),
    "deep": (b'{"a":' * 40 + b"1" + b"}" * 40, 400, "32 levels"),
    "very deep": (b"[" * 500_000, 400, "32 levels"),
    "a list": (b"[1]", 422, "JSON object"),
    "null": (b"null", 422, "JSON object"),
    "empty": (b"", 422, "body"),
    "too large to review": (b'{"a": "' + b"x" * 600_000 + b'"}', 422, "500,000"),
    "too large to read": (b" " * 1_000_001, 413, "1,000,000"),
}


@pytest.mark.parametrize("name", BODIES)
async def test_a_bad_body_is_refused_with_its_cause(office, name):
    body, status, cause = BODIES[name]
    response = await office.sam.post("/api/approvals/submit", content=body)
    assert refusal(response)[0] == status
    assert cause in response.json()["detail"]
    assert (await office.ida.get("/api/approvals")).json()["items"] == []


async def test_a_body_of_no_declared_length_is_cut_off_at_the_limit(office):
    async def endless():
        while True:
            yield b" " * 10_000

    assert refusal(await office.sam.post("/api/approvals/submit", content=endless())) == (413, "too_large")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_body_is_read_as_editors_save_it(office, encoding):
    body = '{\r\n\t"name": "Zoë"\r\n}\r\n'.encode(encoding)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await office.sam.post("/api/approvals/submit", content=body, headers=form)).json()["params"] == {
        "name": "Zoë"
    }


async def test_wrong_fields_are_named(office):
    response = await office.ana.post("/api/approvals/r~1/approve", json={"revision": "1", "coment": "x"})
    assert (refusal(response), set(response.json()["errors"])) == ((422, "invalid"), {"revision", "coment"})
    unknown = await office.sam.post("/api/runs", json={"graph": "refund"})
    assert refusal(unknown) == (404, "unknown_graph")
    assert "'refunds'" in unknown.json()["detail"]
    assert refusal(await office.ana.get("/api/approvals?cursor=é")) == (422, "invalid")


async def test_one_callers_flood_slows_nobody_else(memory):
    office = Office(await memory.serve(app), requests_per_minute=2)
    for flooder, usual in [(office.stranger, 401), (office.sam, 200)]:
        responses = [await flooder.get("/api/approvals") for _ in range(3)]
        assert [each.status_code for each in responses] == [usual, usual, 429]
        assert responses[-1].headers["retry-after"]
    assert (await office.ana.get("/api/approvals")).status_code == 200


async def test_open_streams_are_limited_and_end_when_the_server_stops(memory):
    office = Office(await memory.serve(app), max_streams_per_caller=1)
    await office.opened(run_id="r")
    async with httpx.AsyncClient(headers=bearer(office.tokens["sam"]), timeout=60) as http:
        async with listening(office.api) as url:

            async def stream():
                return await http.send(http.build_request("GET", f"{url}/api/runs/r/events"), stream=True)

            async def another():
                return response if (response := await stream()).is_success else await response.aclose()

            held = await stream()
            assert refusal(await http.get(held.url)) == (429, "too_many_streams")
            await held.aclose()
            held = await eventually(another)
        assert b"run.started" in await held.aread()


async def test_many_readers_share_one_listing_and_an_outage_is_not_an_empty_inbox(office):
    class Listing:
        calls, down, _backend = 0, False, office.client._backend

        async def inbox(self):
            self.calls += 1
            await asyncio.sleep(0.01)
            if self.down:
                raise Unavailable("down")
            for each in ():
                yield each

    async def outage():
        return isinstance((await asyncio.gather(cache.read(), return_exceptions=True))[0], Unavailable)

    cache = OpenRequests(listing := Listing())
    assert (await asyncio.gather(*(cache.read() for _ in range(20))), listing.calls) == ([[]] * 20, 1)
    listing.down = True
    assert await eventually(outage)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("GATEPOST_TOKENS=gp_pasted", "entry 1 is not"),
        (f"GATEPOST_TOKENS=ana:reveiw::{'0' * 64}", "'review'"),
        (f"GATEPOST_TOKENS=ana:review::{'0' * 64}", "GATEPOST_SECRET_KEY"),
        (f"GATEPOST_TOKENS=\nGATEPOST_SECRET_KEY={SECRET}", "neither GATEPOST_TOKENS"),
        ("GATEPOST_OIDC_REVIEWERS=group:staff", "GATEPOST_OIDC_ISSUER"),
        ("GATEPOST_URL=gatepost.example.com", "GATEPOST_URL"),
        ("GATEPOST_OIDC_ISSUER=http://id.example.com", "https://"),
        ("GATEPOST_OIDC_CLIENT_ID=gatepost", "GATEPOST_OIDC_ISSUER"),
        ("GATEPOST_OIDC_ISSUER=https://id.example.com\nGATEPOST_OIDC_AUDIENCE=x", "GATEPOST_OIDC_REVIEWERS"),
    ],
)
def test_half_made_settings_stop_the_server_and_never_leave_it_open(tmp_path, monkeypatch, text, cause):
    monkeypatch.chdir(tmp_path)
    Path(".env").write_text(text)
    with pytest.raises(Invalid, match=cause) as caught:
        ServerSettings.load()
    assert "pasted" not in str(caught.value)


def test_a_new_token_is_saved_as_a_hash_beside_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, entry = new_token("bot", ["start"])
    Path(".env").write_text(f"GATEPOST_TOKENS={entry}\r\nGATEPOST_SECRET_KEY={SECRET}", "utf-8-sig")
    new, entry = new_token("Ana O'Neil: é", ["Review"], ["a, b"])
    save(with_entry(entry))
    loaded = ServerSettings.load()
    assert (loaded.token_owners[hashed(old)].name, loaded.secret_key.get_secret_value()) == ("bot", SECRET)
    assert (loaded.token_owners[hashed(new)].name, loaded.token_owners[hashed(new)].groups) == (
        "Ana O'Neil: é",
        ("a, b",),
    )
    assert new not in Path(".env").read_text()


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(office, tmp_path):
    request_id = (await office.opened(run_id="known")).rpartition("/")[2]
    (tmp_path / "schemathesis.toml").write_text(
        f'[dictionaries.requests]\nvalues = ["{request_id}"]\n[dictionaries.runs]\nvalues = ["known"]\n'
        '[dictionaries.graphs]\nvalues = ["chat", "refunds"]\n[parameters]\n'
        '"path.request_id" = { dictionary = "requests", probability = 0.7 }\n'
        '"path.run_id" = { dictionary = "runs", probability = 0.7 }\n'
        '"body.graph" = { dictionary = "graphs", probability = 0.7 }\n'
    )
    office = Office(office.client, {"sam": ("start review audit", "finance")}, requests_per_minute=10**6)
    async with listening(office.api) as url:
        fuzzer = await asyncio.create_subprocess_exec(
            *[Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--seed=1"],
            *["--max-examples=15", "--phases=fuzzing", "--generation-database=none", "--suppress-health-check=all"],
            "--checks=not_a_server_error,content_type_conformance,response_schema_conformance",
            f"--header=Authorization: Bearer {office.tokens['sam']}",
            cwd=tmp_path,
            stdout=subprocess.PIPE,
        )
        report = (await fuzzer.communicate())[0].decode()
    assert fuzzer.returncode == 0, report
