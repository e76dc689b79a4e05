"""The REST API."""

from fastapi import FastAPI

from gatepost.server.rest import approvals, health, runs


def mount(api: FastAPI) -> None:
    for part in (approvals, runs, health):
        api.include_router(part.router)
