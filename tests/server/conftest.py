from urllib.parse import quote

import pytest

from gatepost.server.app import create_app
from tests.server.shop import app
from tests.server.sites import calling, settings_for

PEOPLE = {
    "sam": ("start",),
    "other": ("start",),
    "ana": ("review", "finance"),
    "ben": ("review", "finance"),
    "eve": ("review", "sales"),
    "ida": ("audit",),
    "bot": ("start review delegate", "finance"),
    "nobody": ("",),
}


class Office:
    """A server, and an HTTP client for each of the people, as an attribute."""

    def __init__(self, client, people=PEOPLE, app=app, **options):
        self.client = client
        self.settings, self.tokens = settings_for(people, **options)
        self.api = create_app(client, self.settings, app)
        self.stranger = calling(self.api)
        vars(self).update({name: calling(self.api, token) for name, token in self.tokens.items()})

    async def opened(self, graph="refunds", **fields):
        """Start a run as sam, and return the API's path of its request."""
        run = (await self.sam.post("/api/runs?wait=60", json={"graph": graph, **fields})).json()
        return f"/api/approvals/{quote(run['requests'][0]['id'], safe='')}"


@pytest.fixture
async def office(memory):
    return Office(await memory.serve(app))


@pytest.fixture
async def any_office(stage):
    return Office(await stage.serve(app))


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
