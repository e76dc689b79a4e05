"""`signed-v1.jsonl` was exported by the first release. It is never written again, and must verify for ever."""

import json
from pathlib import Path

import pytest

from gatepost import Invalid
from gatepost.audit.chain import seal
from gatepost.audit.keys import checker, signer
from gatepost.audit.verify import verify, verify_file
from gatepost.keys import make_key

EXPORT, KEY = Path(__file__).with_name("signed-v1.jsonl"), Path(__file__).with_name("signed-v1.pub")
LINES = EXPORT.read_text().splitlines()
PLACES = range(len(LINES))


def fault(lines, check=None):
    verdict = verify(lines, check)
    assert verdict.ok == (verdict.fault is None)
    return verdict.fault, verdict.record


def rechained(change):
    lines, prev = [], ""
    for fields in map(json.loads, LINES):
        del fields["hash"]
        change(fields)
        prev, line = seal(fields | {"prev": prev})
        lines.append(line)
    return lines


def test_an_export_of_the_first_release_verifies():
    verdict = verify_file(EXPORT, checker(KEY))
    assert (verdict.ok, verdict.signature, verdict.events) == (True, "valid", len(LINES) - 2)
    assert verify_file(EXPORT).signature == "unchecked"


@pytest.mark.parametrize("at", PLACES)
def test_any_changed_character_names_its_record(at):
    line = LINES[at]
    for place in range(0, len(line) - 2, 7):
        changed = line[:place] + ("#" if line[place] != "#" else "!") + line[place + 1 :]
        assert fault([*LINES[:at], changed, *LINES[at + 1 :]]) == ("changed", at + 1)


@pytest.mark.parametrize("at", PLACES[:-1])
def test_a_dropped_moved_or_repeated_record_is_named(at):
    before, line, after = LINES[:at], LINES[at], LINES[at + 1 :]
    assert fault([*before, *after]) == ("dropped", at + 1)
    assert fault([*before, after[0], line, *after[1:]]) == ("moved", at + 1)
    assert fault([*before, *after, line]) == ("moved", at + 1)
    assert fault([*before, line, line, *after]) == ("added", at + 2)
    assert fault([*before, "a remark", line, *after]) == ("added", at + 1)


@pytest.mark.parametrize("at", PLACES[1:])
def test_a_cut_off_end_is_noticed(at):
    assert fault(LINES[:at]) == fault([*LINES[:at], LINES[at][:90]]) == ("cut_off", at + 1)


def test_nothing_may_follow_the_end():
    assert fault(LINES + LINES) == ("added", len(LINES) + 1)


def test_a_rewritten_chain_is_caught_by_its_signature(tmp_path):
    check, last = checker(KEY), ("signature", len(LINES))
    forged = rechained(lambda fields: fields.get("event", {}).update(by="eve"))
    assert fault([*LINES[:2], forged[2], *LINES[3:]]) == ("changed", 2)
    assert fault(forged) == (None, None)
    assert fault(forged, check) == last
    assert fault(rechained(lambda fields: fields.get("end", {}).update(signature=None)), check) == last
    assert fault(LINES, checker(make_key(tmp_path / "other"))) == last
    smuggled = rechained(lambda fields: "end" in fields and fields.update(event={"kind": "request.approved"}))
    assert fault(smuggled, check) == ("changed", len(LINES))


@pytest.mark.parametrize(
    ("start", "between", "end"), [("\ufeff", "\r\n", "\r\n"), ("", "\r", ""), ("\n", " \n\n", "\n\n")]
)
def test_harmless_saving_changes_nothing(tmp_path, start, between, end):
    (saved := tmp_path / "saved").write_bytes((start + between.join(LINES) + end).encode())
    assert verify_file(saved, checker(KEY)) == verify_file(EXPORT, checker(KEY))


def test_a_file_that_a_json_tool_rewrote_is_told_apart_from_a_changed_one():
    assert fault(json.dumps(json.loads(line), ensure_ascii=False) for line in LINES) == ("reformatted", 1)
    assert "JSON tool" in verify(json.dumps(json.loads(line), sort_keys=True) for line in LINES).message
    assert "JSON tool" not in verify(line.replace("40.10", "4010") for line in LINES).message


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "empty"),
        (b"run_id,seq\r\nr,1\r\n", "CSV"),
        (b"[" * 100_000, "not a JSON Lines export"),
        ("\n".join(LINES).encode("utf-16"), "UTF-16"),
        ("\n".join(rechained(lambda fields: fields.get("header", {}).update(version=2))).encode(), "Upgrade"),
    ],
    ids=["empty", "csv", "deep", "utf-16", "newer"],
)
def test_what_is_no_export_says_so(tmp_path, data, why):
    (saved := tmp_path / "saved").write_bytes(data)
    with pytest.raises(Invalid, match=why):
        verify_file(saved)


def test_a_key_is_private_never_overwritten_and_not_mistaken_for_its_other_half(tmp_path):
    public = make_key(private := tmp_path / "audit.key")
    assert private.stat().st_mode & 0o077 == 0
    for mistake, path, why in [
        (make_key, private, "exists"),
        (signer, public, "private"),
        (checker, private, "public"),
    ]:
        with pytest.raises(Invalid, match=why):
            mistake(path)
    public.write_bytes(b"\xef\xbb\xbf" + public.read_bytes().replace(b"\n", b"\r\n"))
    assert checker(public)(b"text", signer(private)(b"text"))
