"""The chaos run's check of events and sleeps must be able to fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.goods import wait_faults

STATE = {"taken": [0, 1, 2], "slept": [10, 20], "woke": [11, 25]}
TRAIL = "message.received:0 message.taken:0 " * 3 + "run.sleeping:5 run.woke:5 run.listening:9 run.woke:9"


def faults(trail=TRAIL, **state):
    audit = [
        SimpleNamespace(seq=seq, kind=kind, time=time, until=time)
        for seq, (kind, time) in enumerate((word.split(":") for word in trail.split()), 1)
    ]
    return " ".join(wait_faults(STATE | state, audit))


def test_events_taken_once_and_whole_sleeps_are_no_fault():
    assert faults() == ""


@pytest.mark.parametrize(
    ("doctored", "fault"),
    [
        *[({"taken": taken}, "given the parcels") for taken in ([0, 2], [0, 1, 1], [1, 0, 2])],
        ({"trail": f"{TRAIL} message.taken:0"}, "3 events, and 4 taken"),
        ({"trail": f"{TRAIL} message.received:0"}, "4 events, and 3 taken"),
        ({"woke": [11, 20.5]}, "slept for only [0.5]"),
        ({"trail": TRAIL.replace("woke:5", "woke:4")}, "ended a wait before 5"),
        ({"trail": TRAIL.replace("woke:9", "woke:8")}, "ended a wait before 9"),
    ],
)
def test_anything_else_is_found(doctored, fault):
    assert fault in faults(**doctored)
