import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gatepost import App, Invalid, Plugin, Worker
from gatepost.keys import read_trusted_keys, signing_key_of
from gatepost.testing import MemoryClient

KEY = '[[keys]]\nid = "inbox"\nfile = "inbox.key.pub"\nspeaks_for = ["*"]\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "lists no key"),
        ("keys = []", "lists no key"),
        ("# " + KEY.replace("\n", "\n# "), "lists no key"),
        (KEY.replace("[[keys]]", "[keys]"), "has no list of keys"),
        (KEY + KEY.replace("[[keys]]", "[[key]]"), "has 'key' at its top"),
        (KEY.replace('"inbox"', "inbox"), "is not valid TOML"),
        (KEY + "retire = 2026-01-01T00:00:00Z", "key 1: There is no field 'retire'. Did you mean 'retired'?"),
        (KEY + "retired = true", "retired: True is not a time"),
        (KEY + "retired = 2026-01-01", "has no time zone"),
        (KEY.replace('speaks_for = ["*"]', ""), "speaks_for: Field required"),
        (KEY.replace('["*"]', '"ana"'), "write a list"),
        (KEY.replace('["*"]', "[]"), "name a person"),
        (KEY.replace('"*"', '"group:finance"'), "name a person"),
        (KEY.replace('"*"', '"*", "group:finance"'), "stands alone"),
        (KEY.replace('"*"', '"*@example.com"'), "no patterns"),
        (KEY.replace('"*"', '"ana", "group:"'), "needs the group's name"),
        (KEY.replace("inbox.key.pub", "gone.pub"), "gone.pub cannot be read: No such file"),
        (KEY.replace("inbox.key.pub", "inbox.key"), "inbox.key holds a private key"),
        (KEY.replace("inbox.key.pub", "trusted.toml"), "is not an Ed25519 public key"),
        (KEY + KEY.replace("inbox.key", "ana.key"), "key 2: The id 'inbox' is taken"),
        (KEY + KEY.replace('"inbox"', '"other"'), "key 2: inbox.key.pub is the same key as 'inbox'"),
    ],
)
def test_a_wrong_list_is_an_error_that_names_it(keys, text, error):
    keys.trusted.write_text(text)
    with pytest.raises(Invalid) as raised:
        read_trusted_keys(keys.trusted)
    assert str(raised.value).startswith(str(keys.trusted))
    assert error in str(raised.value)


def test_files_are_read_as_windows_saves_them(keys):
    keys.trusted.write_text(KEY.replace('"*"', '" * "') + 'retired = "31 Dec 2026 10:00 Europe/Berlin"\n')
    for path in (keys.trusted, keys["inbox"], keys.folder / "inbox.key.pub"):
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    [key] = read_trusted_keys(keys.trusted).keys
    assert (key.speaks_for, key.retired) == (("*",), datetime(2026, 12, 31, 9, tzinfo=UTC))
    assert signing_key_of(keys["inbox"]).key.public_key == key.key.public_key


async def test_nothing_serves_without_the_list_that_it_was_given(temporal, keys):
    keys.trusted.unlink()
    for start in (lambda app: Worker(app, temporal.client), Plugin, MemoryClient):
        with pytest.raises(Invalid, match=r"trusted\.toml cannot be read"):
            start(App())


@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_setting_does_not_turn_the_checks_off(monkeypatch, blank):
    monkeypatch.setenv("GATEPOST_TRUSTED_KEYS", blank)
    with pytest.raises(Invalid, match="GATEPOST_TRUSTED_KEYS is empty"):
        MemoryClient(App())


async def test_a_wrong_signing_key_is_an_error_before_anything_is_sent(keys):
    private = keys["inbox"].read_text()
    wrong = {
        keys.folder / "gone.key": "gone.key cannot be read: No such file",
        keys.folder / "inbox.key.pub": "inbox.key.pub is not an Ed25519 private key",
        private: "as the path of its file",
        "": "as the path of its file",
    }
    for given, error in wrong.items():
        with pytest.raises(Invalid, match=error) as raised:
            MemoryClient(App(), signing_key=given)
        assert private.splitlines()[1] not in str(raised.value)


UNSIGNED_APP = """
import asyncio, sys
from gatepost import App, Client, Worker, action
from gatepost.testing import MemoryClient

@action
def pay() -> None: ...

async def main():
    async with MemoryClient(App(actions=[pay])) as client:
        run = await client.propose("pay")
        await client.approve(run.requests[0].id, by="ana")
        print((await client.result(run.run_id)).status, {"joserfc", "cryptography"} & sys.modules.keys())

asyncio.run(main())
"""


def test_with_no_keys_the_extra_is_not_imported(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", UNSIGNED_APP], cwd=tmp_path, text=True) == "completed set()\n"
