"""Finds an app by its name, `module:attribute`."""

import sys
from importlib import import_module
from pathlib import Path

from gatepost.core.app import App
from gatepost.core.errors import GraphError

DEFAULT_APP = "workflows:app"


def load_app(name: str) -> App:
    """The module is looked for in the working directory first."""
    module_name, _, attribute = (part.strip() for part in name.partition(":"))
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise GraphError(f"An app is named as module:attribute, such as {DEFAULT_APP}, not {name!r}.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise GraphError(f"There is no module {module_name!r} here. Go to the app's directory, or name it.") from None
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        raise GraphError(f"Module {module_name!r} has no App called {attribute or 'app'!r}. Add: app = App(graph).")
    return app
