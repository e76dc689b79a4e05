"""A stand-in for Slack on this machine: the Web API, Socket Mode, and signed requests to the app.

Its methods, arguments, errors and scopes follow Slack's OpenAPI description and its reference pages. The app has the
scopes of the manifest in docs/. Rates are those of each method's tier, but in a minute that lasts three seconds.
"""

import asyncio
import hashlib
import hmac
import json
import time
from collections import defaultdict
from copy import deepcopy
from decimal import Decimal
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from tests.slack import block_kit

MANIFEST = json.loads((Path(__file__).parents[2] / "docs/slack-manifest.json").read_text())
BOT_TOKEN, APP_TOKEN, SECRET = "xoxb-stand-in", "xapp-stand-in", "0123456789abcdef0123456789abcdef"
TEAM, BOT, BOT_USER = "T00000001", "B00000001", "U0000BOT1"
GENERAL, MANAGERS, FINANCE = "C00000001", "C00000002", "G00000003"
CONTENT = "channel text blocks parse link_names"
RANGE = "channel oldest latest inclusive limit cursor"
METHODS = {  # the scope, the calls in a minute, and the arguments
    "auth.test": (None, 100, ""),
    "apps.connections.open": (None, 50, ""),
    "chat.postMessage": ("chat:write", 60, f"{CONTENT} mrkdwn unfurl_links unfurl_media thread_ts reply_broadcast"),
    "chat.postEphemeral": ("chat:write", 100, f"{CONTENT} user"),
    "chat.update": ("chat:write", 50, f"{CONTENT} ts"),
    "chat.delete": ("chat:write", 50, "channel ts"),
    "conversations.history": ("history", 50, RANGE),
    "conversations.replies": ("history", 50, f"{RANGE} ts"),
    "users.info": ("users:read", 100, "user"),
    "usergroups.list": ("usergroups:read", 20, "include_users"),
    "views.open": (None, 100, "trigger_id view"),
}


class Error(Exception):
    """Slack's code for it."""


def require(condition, error):
    if not condition:
        raise Error(error)


class Hold:
    """A fault: the call waits, before it takes effect or `after`, until it is released."""

    def __init__(self, after=False):
        self.after, self.reached, self.released = after, asyncio.Event(), asyncio.Event()

    async def wait(self):
        self.reached.set()
        await self.released.wait()


class StandIn:
    """`faults[method]` lists what the next calls meet: a `Hold`, an error's code, or a response to give instead.

    `left_open` has the dialogs that acknowledgements have put in place of submitted ones.
    """

    page_size, minute = 999, 3

    def __init__(self):
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.channels = {GENERAL: [], MANAGERS: [], FINANCE: []}
        self.users, self.user_groups = {}, {}
        self.faults, self.calls, self.down = defaultdict(list), [], False
        self.told, self.views, self.written = defaultdict(asyncio.Queue), defaultdict(asyncio.Queue), []
        self.request_url, self.sockets, self._tickets = None, [], set()
        self.left_open = []
        self._ids, self._last_ts, self._triggers, self._acks, self._holds = count(1), Decimal(0), {}, {}, []
        self.add_user("gatepost", id=BOT_USER, is_bot=True)
        app = web.Application()
        app.add_routes([web.route("*", "/api/{method}", self._api), web.get("/link", self._link)])
        self._server = TestServer(app, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url("/api/"))
        return self

    async def __aexit__(self, *_):
        for hold in self._holds:
            hold.released.set()
        for socket in list(self.sockets):
            await socket.close()
        await self._server.close()

    def add_user(self, name, **fields):
        usual = {"id": f"U{next(self._ids):08}", "team_id": TEAM, "deleted": False, "is_email_confirmed": True}
        user = {**usual, "name": name, "profile": {"email": f"{name}@example.com"}, **fields}
        self.users[user["id"]] = user
        return user["id"]

    def add_message(self, channel, at=None, **fields):
        self._last_ts = max(Decimal(f"{time.time():.6f}"), self._last_ts + Decimal("0.000001"))
        message = {"type": "message", "ts": f"{at.timestamp():.6f}" if at else str(self._last_ts), **fields}
        self.channels[channel].append(message)
        return message

    def messages(self, channel=GENERAL, thread=None):
        return [each for each in self.channels[channel] if each.get("thread_ts") == thread]

    def times_of(self, method):
        return [at for called, at in self.calls if called == method]

    def click(self, user, message, label, channel=GENERAL):
        """The payload of a click on the message as it is now."""
        trigger = f"{next(self._ids)}.trigger"
        self._triggers[trigger] = user, None
        return {
            **self._from(user, "block_actions"),
            "trigger_id": trigger,
            "container": {"type": "message", "message_ts": message["ts"], "channel_id": channel, "is_ephemeral": False},
            "channel": {"id": channel, "name": "approvals"},
            "message": deepcopy(message),
            "response_url": str(self._server.make_url("/respond")),
            "actions": [{**block_kit.buttons(message)[label], "block_id": "x1", "action_ts": f"{time.time():.6f}"}],
        }

    def expire(self, click):
        """Slack does so after three seconds. Here the clock does not, or a busy machine would fail tests."""
        self._triggers[click["trigger_id"]] = click["user"]["id"], "expired_trigger_id"

    def submission(self, user, view, comment=None):
        [field] = block_kit.elements(view, "input")
        value = {field["element"]["action_id"]: {"type": "plain_text_input", "value": comment}}
        return {
            **self._from(user, "view_submission"),
            "view": {**view, "state": {"values": {field["block_id"]: value}}},
        }

    async def deliver(self, payload, *, secret=SECRET, age=0):
        """Send it as Slack would, and return the status of the acknowledgement."""
        if self.request_url:
            return await self.post(urlencode({"payload": json.dumps(payload)}).encode(), secret=secret, age=age)
        async with asyncio.timeout(60):
            while not self.sockets:
                await asyncio.sleep(0.01)
            id = f"envelope-{next(self._ids)}"
            self._acks[id] = asyncio.Event()
            envelope = {"type": "interactive", "envelope_id": id, "payload": payload, "accepts_response_payload": True}
            await self.sockets[-1].send_json(envelope)
            await self._acks[id].wait()
        return 200

    async def post(self, body, *, secret=SECRET, age=0, **replaced):
        headers = signed(body, secret, age)
        async with (
            ClientSession() as http,
            http.post(self.request_url, data=body, headers=headers | replaced) as answer,
        ):
            if answer.ok and (text := await answer.text()):
                self._respond(json.loads(text))
            return answer.status

    def _respond(self, response):
        assert response["response_action"] == "update"
        block_kit.MODAL.validate(response["view"])
        self.left_open.append(response["view"])

    def _from(self, user, kind):
        team = self.users.get(user, {}).get("team_id", "T0STRANGE")
        return {"type": kind, "api_app_id": "A00000001", "team": {"id": TEAM}, "user": {"id": user, "team_id": team}}

    async def _link(self, http):
        if http.query["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(http.query["ticket"])
        if self.faults["link"]:
            return self.faults["link"].pop(0)
        socket = web.WebSocketResponse()
        await socket.prepare(http)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                if response := frame.json().get("payload"):
                    self._respond(response)
                self._acks[frame.json()["envelope_id"]].set()
        finally:
            self.sockets.remove(socket)
        return socket

    async def _api(self, http):
        method = http.match_info["method"]
        fields = await http.json() if http.content_type == "application/json" else {**http.query, **await http.post()}
        self.calls.append((method, time.monotonic()))
        if self.down:
            return web.Response(status=503, text="<h1>Unavailable</h1>", content_type="text/html")
        if (
            method in METHODS
            and sum(at > time.monotonic() - self.minute for at in self.times_of(method)) > METHODS[method][1]
        ):
            return rate_limit(self.minute)
        fault = self.faults[method].pop(0) if self.faults[method] else None
        if isinstance(fault, web.Response):
            return fault
        if isinstance(fault, str):
            return web.json_response({"ok": False, "error": fault})
        if fault:
            self._holds.append(fault)
        if fault and not fault.after:
            await fault.wait()
        answer = deepcopy(self._answer(method, http.headers.get("Authorization"), fields))
        if fault and fault.after:
            await fault.wait()
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _answer(self, method, authorization, fields):
        try:
            require(method in METHODS, "unknown_method")
            scope, _, known = METHODS[method]
            token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
            require(authorization == f"Bearer {token}", "invalid_auth")
            require(set(fields) <= {"token", *known.split()}, "invalid_arguments")
            if "channel" in known and not (method == "chat.postMessage" and fields["channel"] in self.users):
                require(fields.get("channel") in self.channels, "channel_not_found")
            if scope == "history":
                scope = "groups:history" if fields["channel"] == FINANCE else "channels:history"
            require(scope is None or scope in self.scopes, "missing_scope")
            return {"ok": True, **getattr(self, "_" + method.replace(".", "_"))(fields)}
        except Error as error:
            return {"ok": False, "error": str(error)}

    def _auth_test(self, _):
        return {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT}

    def _apps_connections_open(self, _):
        self._tickets.add(ticket := str(next(self._ids)))
        return {"url": str(self._server.make_url(f"/link?ticket={ticket}").with_scheme("ws"))}

    def _content(self, fields):
        require(fields.get("text"), "no_text")
        require(len(fields["text"]) <= 4000, "msg_too_long")
        require(not (error := block_kit.error_in(fields["blocks"])), error)
        self.written.append(fields)
        return {"text": fields["text"], "blocks": fields["blocks"]}

    def _own(self, fields, error):
        found = [each for each in self.channels[fields["channel"]] if each["ts"] == fields["ts"]]
        require(found, "message_not_found")
        require(found[0].get("bot_id") == BOT, error)
        return found[0]

    def _chat_postMessage(self, fields):
        if fields["channel"] in self.users:
            require(MANIFEST["features"].get("app_home", {}).get("messages_tab_enabled"), "messages_tab_disabled")
            self.told[fields["channel"]].put_nowait(block_kit.words(self._content(fields)))
            return {"channel": "D00000001", "ts": f"{time.time():.6f}"}
        thread = {"thread_ts": fields["thread_ts"]} if "thread_ts" in fields else {}
        thread |= {"subtype": "thread_broadcast"} if fields.get("reply_broadcast") else {}
        message = self.add_message(fields["channel"], bot_id=BOT, user=BOT_USER, **self._content(fields), **thread)
        return {"channel": fields["channel"], "ts": message["ts"], "message": message}

    def _chat_update(self, fields):
        self._own(fields, "cant_update_message").update(self._content(fields))
        return {"channel": fields["channel"], "ts": fields["ts"]}

    def _chat_delete(self, fields):
        self.channels[fields["channel"]].remove(self._own(fields, "cant_delete_message"))
        return {"channel": fields["channel"], "ts": fields["ts"]}

    def _chat_postEphemeral(self, fields):
        self.told[fields["user"]].put_nowait(block_kit.words(self._content(fields)))
        return {"message_ts": f"{time.time():.6f}"}

    def _conversations_history(self, fields):
        shown = [each for each in self.channels[fields["channel"]] if "thread_ts" not in each or "subtype" in each]
        return self._page(self._within(shown, fields)[::-1], fields)

    def _conversations_replies(self, fields):
        parent = [each for each in self.channels[fields["channel"]] if each["ts"] == fields["ts"]]
        require(parent, "thread_not_found")
        return self._page(parent + self._within(self.messages(fields["channel"], fields["ts"]), fields), fields)

    def _within(self, messages, fields):
        ends = Decimal(fields.get("oldest", 0)), Decimal(fields.get("latest", "inf"))
        timed = sorted(((Decimal(each["ts"]), each) for each in messages), key=lambda pair: pair[0])
        return [each for ts, each in timed if ends[0] < ts < ends[1] or (ts in ends and fields.get("inclusive"))]

    def _page(self, messages, fields):
        require(int(fields.get("limit", 100)) <= 999, "invalid_limit")
        start = int(fields.get("cursor", 0))
        end = start + min(int(fields.get("limit", 100)), self.page_size)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(messages) else {}
        return {"messages": messages[start:end], "has_more": bool(more), **more}

    def _users_info(self, fields):
        require(fields["user"] in self.users, "user_not_found")
        return {"user": self.users[fields["user"]] | ({} if "users:read.email" in self.scopes else {"profile": {}})}

    def _usergroups_list(self, fields):
        listed = [{"handle": handle, "users": users} for handle, users in self.user_groups.items()]
        return {
            "usergroups": listed if fields.get("include_users") else [{"handle": each["handle"]} for each in listed]
        }

    def _views_open(self, fields):
        require(fields["trigger_id"] in self._triggers, "invalid_trigger_id")
        user, error = self._triggers[fields["trigger_id"]]
        require(not error, error)
        require(block_kit.MODAL.is_valid(fields["view"]), "invalid_arguments")
        require("submit" in fields["view"] or not block_kit.elements(fields["view"], "input"), "invalid_arguments")
        self._triggers[fields["trigger_id"]] = user, "exchanged_trigger_id"
        view = {**fields["view"], "id": f"V{next(self._ids):08}", "hash": "1.a", "team_id": TEAM, "bot_id": BOT}
        self.views[user].put_nowait(view)
        return {"view": view}


def rate_limit(seconds):
    return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": str(seconds)})


def signed(body, secret=SECRET, age=0):
    stamp = str(int(time.time()) - age)
    signature = hmac.new(secret.encode(), b"v0:%b:%b" % (stamp.encode(), body), hashlib.sha256).hexdigest()
    return {
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": stamp,
        "X-Slack-Signature": f"v0={signature}",
    }
