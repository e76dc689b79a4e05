from datetime import timedelta

from gatepost import App, action
from tests.stages import eventually

DAY = timedelta(days=1)


@action
async def unused() -> None: ...


async def test_a_marker_stays_open_for_its_lifetime_and_no_longer(stage):
    markers = (await stage.serve(App(actions=[unused])))._backend.markers
    lasting = await markers.open("lasting", DAY)
    await markers.open("brief", timedelta(seconds=1.5))
    await stage.elapse(1.5)

    async def gone():
        return await markers.read("brief") is None

    await eventually(gone)
    assert ((await markers.read("lasting")).id, await markers.open("lasting", DAY)) == (lasting.id, None)


async def test_changing_a_closed_marker_leaves_the_next_one_alone(stage):
    markers = (await stage.serve(App(actions=[unused])))._backend.markers
    await markers.close(first := await markers.open("key", DAY))
    second = await markers.open("key", DAY)
    await markers.set_locked(first, False)
    await markers.close(first)
    found = await markers.read("key")
    assert (found.id, found.locked_at) == (second.id, found.opened_at)
    await markers.set_locked(second, False)
    assert (await markers.read("key")).locked_at is None
