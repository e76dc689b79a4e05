"""Makes one request through pydantic-ai, and says whether a failure is worth another try."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.tools import ToolDefinition
from temporalio.exceptions import ApplicationError

from gatepost.agent.completion import Completion, Prompt
from gatepost.agent.conversion import from_response, to_history
from gatepost.agent.settings import ModelSettings
from gatepost.core.model.errors import Invalid, clip
from gatepost.core.model.log import log

LONGEST_WAIT = timedelta(hours=1)

# The first kind that fits gives the words, and whether waiting can help.
_FAILURES: list[tuple[type[Exception], str, bool]] = [
    (exceptions.ModelAuthenticationError, "refused the key. Check GATEPOST_MODEL_KEY", False),
    (exceptions.ModelQuotaExceededError, "says that the account's quota or credit is used up", False),
    (exceptions.ModelNotFoundError, "has no such model. Check GATEPOST_MODEL and GATEPOST_MODEL_URL", False),
    (exceptions.ModelContextWindowExceededError, "says that the conversation is too long. Set keep_messages", False),
    (exceptions.ModelRequestRejectedError, "refused the request", False),
    (exceptions.ModelRateLimitError, "is limiting the rate of requests", True),
    (exceptions.ModelTimeoutError, "did not answer in time", True),
    (exceptions.ModelConnectionError, "cannot be reached", True),
    (exceptions.ModelAPIError, "failed to answer", True),
    (Exception, "could not be asked", False),
]


async def request(prompt: Prompt, settings: ModelSettings) -> Completion:
    async with AsyncExitStack() as stack:
        model = prompt.model
        if not isinstance(model, Model):
            model = await stack.enter_async_context(await asyncio.to_thread(_open, model or settings.model, settings))
        try:
            response = await _ask(model, prompt)
        except Exception as error:
            failure = _failure(error)
            _log(error, model, settings)
        else:
            return from_response(response)
    # Raised outside the handler, since Temporal stores every exception of a chain, and providers quote keys.
    raise failure


async def _ask(model: Model, prompt: Prompt) -> ModelResponse:
    tools = [
        ToolDefinition(name=each.name, description=each.description, parameters_json_schema=each.schema, strict=False)
        for each in prompt.tools
    ]
    options: Any = {**(prompt.settings or {}), "max_retries": 0}  # Temporal retries, and a crash does not stop it
    history, parameters = to_history(prompt.instructions, prompt.messages), ModelRequestParameters(function_tools=tools)
    if prompt.on_text is None:
        return await model_request(model, history, model_settings=options, model_request_parameters=parameters)
    async with model_request_stream(
        model, history, model_settings=options, model_request_parameters=parameters
    ) as events:
        async for text in _texts(events):
            prompt.on_text(text)
        return events.get()


async def _texts(events: StreamedResponse) -> AsyncIterator[str]:
    """What the model says, without its thinking and its calls. Parts are set apart as in the stored message."""
    gap = ""
    async for event in events:
        if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
            yield gap + event.part.content
            gap = "\n\n"
        elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
            yield event.delta.content_delta


def _open(name: str, settings: ModelSettings) -> Model:
    key = settings.model_key.get_secret_value()

    def keyed(provider: str) -> Provider[Any]:
        return infer_provider_class(provider)(api_key=key)  # type: ignore[call-arg]

    try:
        if settings.model_url is None:
            return infer_model(name, keyed) if key else infer_model(name)
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        server = OpenAICompatibleProvider("chat-completions", base_url=str(settings.model_url), api_key=key)
        # Or a stream that a proxy closed half way would pass for the whole response.
        profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
        return OpenAIChatModel(name, provider=server, profile=profile)
    except Exception as error:
        why = _without(str(error), key)
    raise Invalid(f"The model cannot be used. Name it as provider:model, or set GATEPOST_MODEL_URL. {why}")


def _failure(error: Exception) -> ApplicationError:
    if isinstance(error, ExceptionGroup):  # from a FallbackModel, which a retry may get through if any model may
        return min(map(_failure, error.exceptions), key=lambda each: each.non_retryable)
    words, transient = next((words, transient) for kind, words, transient in _FAILURES if isinstance(error, kind))
    cause = f"HTTP {error.status_code}" if isinstance(error, exceptions.ModelHTTPError) else type(error).__name__
    wait = error.retry_after if transient and isinstance(error, exceptions.ModelAPIError) else None
    return ApplicationError(
        f"The model's provider {words} ({cause}).",
        type="ModelError",
        non_retryable=not transient,
        next_retry_delay=timedelta(seconds=min(wait, LONGEST_WAIT.total_seconds())) if wait and wait > 0 else None,
    )


def _log(error: Exception, model: Model, settings: ModelSettings) -> None:
    """The provider's own words go to the worker's log, unless they are about the key: those quote parts of it."""
    if not isinstance(error, exceptions.ModelAuthenticationError):
        its_own = getattr(getattr(model, "client", None), "api_key", None)
        log().warning("model request failed", said=_without(str(error), settings.model_key.get_secret_value(), its_own))


def _without(text: str, *keys: object) -> str:
    for key in keys:
        if isinstance(key, str) and key.strip():
            text = text.replace(key.strip(), "[key]")
    return clip(text, 1000)
