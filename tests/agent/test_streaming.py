"""`agent(stream=True)`."""

import pytest

from gatepost import action
from gatepost.agent import agent
from tests.agent.scripted import Refusal, calls, says, stopped, tool
from tests.stages import listed


@action(risk="low")
async def weather(city: str) -> str:
    """Today's weather."""
    return f"Sunny in {city}"


async def ask(memory, **options):
    client = await memory.serve(agent("bot", actions=[weather], listen=False, **options))
    run = await client.start("bot", "Do I need a coat?")
    return await listed(client.stream(run.run_id)), await client.get(run.run_id)


async def test_the_models_text_is_streamed_and_the_run_is_as_without_streaming(memory, model):
    script = [calls(tool("weather", {"city": "Oslo"}), text="I will look."), says("No, it is sunny.")]
    model.script = list(script)
    silent, plain = await ask(memory)
    model.script = list(script)
    chunks, run = await ask(memory, stream=True)
    assert silent == []
    assert [each.text for each in chunks] == ["I", " will", " look.", "No,", " it", " is", " sunny."]
    assert (run.messages, run.state) == (plain.messages, plain.state)


@pytest.mark.parametrize("how", ["cut", "reset"])
async def test_a_response_that_breaks_off_is_asked_for_again(memory, model, how):
    model.script = [stopped(how, says("You do")), says("You do not.")]
    chunks, run = await ask(memory, stream=True)
    assert run.text == "".join(each.text for each in chunks if each.attempt == 2) == "You do not."


@pytest.mark.parametrize(
    ("answer", "cause"), [(stopped("length", says("You do")), "cut off"), (Refusal(401), "refused the key")]
)
async def test_a_streamed_request_fails_as_any_other(memory, model, answer, cause):
    model.script = [answer]
    _, run = await ask(memory, stream=True)
    assert (run.status, len(model.requests)) == ("failed", 1)
    assert cause in run.error
