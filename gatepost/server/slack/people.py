"""Whom a Slack account counts as. Slack is asked at every vote, so a change there holds at once."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from gatepost.core.model import identity
from gatepost.listeners.slack.api import Data, SlackError
from gatepost.listeners.slack.mapping import Mapping
from gatepost.server.caller import Caller, Scope
from gatepost.server.credentials import named
from gatepost.server.problems import Denied

VIA = "slack"
Call = Callable[..., Awaitable[Data]]


class Member(NamedTuple):
    """`other_names` are folded, and are what the person is likely to be called outside Slack, if not the same."""

    caller: Caller
    other_names: set[str]


class People:
    def __init__(self, call: Call, mapping: Mapping) -> None:
        self._call, self._mapping = call, mapping

    async def member(self, user_id: str, team_id: str, entries: Iterable[str]) -> Member:
        """With those of their groups that the reviewer `entries` name. Raises `Denied` for one who is nobody here."""
        user = await self._account(user_id)
        mapped, email = self._mapped_name(user_id, user, team_id), _email(user)
        name = mapped or email
        others = {identity.fold(email if mapped else email.rpartition("@")[0])} - {identity.fold(name)}
        groups = await self._groups(user_id, name, entries)
        return Member(named(name, groups, scopes=frozenset({Scope.REVIEW}), via=VIA), others)

    def _mapped_name(self, user_id: str, user: Data, team_id: str) -> str | None:
        """None for one who counts as their email address."""
        if user.get("deleted"):
            raise Denied("forbidden", "Your Slack account is deactivated.")
        if mapped := self._mapping.users.get(identity.fold(user_id)):
            return mapped
        if why := _why_nobody(user, team_id):
            advice = f"Whoever runs gatepost can map your member id, {user_id}, to a name."
            raise Denied("forbidden", f"{why}, so you count as nobody here. {advice}")
        return self._mapping.users.get(identity.fold(_email(user)))

    async def _groups(self, user_id: str, name: str, entries: Iterable[str]) -> list[str]:
        wanted = set(map(identity.group_of, entries))
        groups = {group: members for group, members in self._mapping.groups.items() if group in wanted}
        mine = {identity.fold(name), identity.fold(user_id)}
        mine |= {key for key, mapped in self._mapping.users.items() if identity.same(mapped, name)}
        if handles_in(groups):
            mine |= {handle for handle, users in (await user_groups(self._call)).items() if user_id in users}
        return sorted(group for group, members in groups.items() if members & mine)

    async def _account(self, user_id: str) -> Data:
        """Empty if Slack keeps it from this app."""
        try:
            user: Data = (await self._call("users.info", user=user_id))["user"]
        except SlackError as error:
            if error.error not in ("user_not_found", "user_not_visible"):
                raise
            return {}
        return user


def handles_in(groups: dict[str, frozenset[str]]) -> set[str]:
    return {member for members in groups.values() for member in members if member.startswith("@")}


async def user_groups(call: Call) -> dict[str, list[str]]:
    """The members' ids by folded `@handle`. Slack leaves out the groups that are disabled."""
    listed = (await call("usergroups.list", include_users="true"))["usergroups"]
    return {f"@{identity.fold(group['handle'])}": group.get("users", []) for group in listed}


def _email(user: Data) -> str:
    return user.get("profile", {}).get("email") or ""


def _why_nobody(user: Data, team_id: str) -> str | None:
    teams = [user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ())]
    if user.get("is_stranger") or team_id not in teams:
        return "Your Slack account belongs to another workspace"
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return "Your Slack account is a guest's"
    if user.get("is_bot") or user.get("is_app_user"):
        return "Your Slack account is a bot's"
    if not (user.get("is_email_confirmed") and _email(user)):
        return "Slack gives no verified email address for your account"
    return None
