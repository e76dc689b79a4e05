"""The app as one worker serves it."""

from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from inspect import isasyncgenfunction
from typing import Any

from gatepost.core.graph.app import Deployment
from gatepost.core.graph.compiled import CompiledGraph
from gatepost.core.model.errors import GraphError
from gatepost.core.model.trust import TrustedKeys
from gatepost.core.protocol.transitions import Rules


class ServedApp:
    """`worker_rules` hold the worker's settings. `check_callback` raises `Invalid` for a URL that may not be called.

    With `keys`, a decision counts only if one of them has signed it.
    """

    def __init__(
        self, app: Deployment, rules: Rules, check_callback: Callable[[str], None], keys: TrustedKeys | None
    ) -> None:
        self.app, self.check_callback, self.keys = app, check_callback, keys
        self.deps: Any = None
        self.worker_rules = rules.model_copy(update={"listeners": bool(app.listeners)})

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if (make := self.app.lifespan) is not None:
                manager = (asynccontextmanager(make) if isasyncgenfunction(make) else make)()
                if isinstance(manager, AbstractAsyncContextManager):
                    self.deps = await stack.enter_async_context(manager)
                elif isinstance(manager, AbstractContextManager):
                    self.deps = stack.enter_context(manager)
                else:
                    raise GraphError("lifespan= must return a context manager. Decorate it with @asynccontextmanager.")
            yield

    def rules(self, compiled: CompiledGraph) -> Rules:
        graph = compiled.options
        own = {"max_steps": graph.max_steps, "keep_messages": graph.keep_messages, "timeout": graph.timeout}
        return self.worker_rules.model_copy(update={**own, "shape": compiled.shape})
