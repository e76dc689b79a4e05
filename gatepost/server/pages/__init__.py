"""The inbox: pages rendered on the server, for people."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from gatepost.server.pages import batch, granting, grants, routes, settled
from gatepost.server.pages.rendering import STATIC, compile_inbox
from gatepost.server.pages.routes import error_page, sign_in_page

__all__ = ["compile_inbox", "error_page", "mount", "sign_in_page"]


def mount(api: FastAPI) -> None:
    for part in (routes, batch, granting, grants, settled):
        api.include_router(part.router)
    api.mount("/static", StaticFiles(directory=STATIC))
