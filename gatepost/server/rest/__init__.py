"""The REST API. Each module has the routes that it is named for, but for two.

`bodies` has the bodies of runs and approvals, and `routing` what all routes share.
"""

from fastapi import FastAPI

from gatepost.server.rest import actions, approvals, batch, decisions, grants, health, runs


def mount(api: FastAPI) -> None:
    for part in (actions, batch, approvals, decisions, grants, runs, health):
        api.include_router(part.router)
