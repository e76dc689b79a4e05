"""Checks the signed decisions of an export against the trusted keys, with no server. It holds one run at a time."""

from collections import Counter
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from gatepost.audit.comparison import DECISIONS, differences, is_edit, meaning
from gatepost.core.model import identity
from gatepost.core.model.errors import clip, describe
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.grant import Grant
from gatepost.core.model.receipt import Refusal
from gatepost.core.model.request import Request
from gatepost.core.model.serialization import Json, Record, canonical
from gatepost.core.model.signals import Decision
from gatepost.core.model.signing import call_digest, needs_signature
from gatepost.core.model.trust import TrustedKeys, Verified

MOST_LISTED = 100
_UNCHECKED = {
    "earlier": "request(s) whose earlier votes or parameters are not in this export",
    "grant": "approval(s) by a grant that was not made in this export",
    "waived": "call(s) approved with no vote, since the recorded policy asked for none",
    "plain": "reply(ies) to questions that take no signature",
}


class Finding(Record):
    record: int
    text: str


class SignatureReport(Record):
    """`verified` counts good signatures by key. `failed` counts the records at fault, and `findings` has the first."""

    verified: dict[str, int]
    failed: int
    findings: list[Finding]
    unchecked: list[str]


@dataclass
class _Seen:
    """What the export has shown of one request. `votes` are those accounted for, each as name, decision and call."""

    whole: bool
    revisions: dict[int, Request] = field(default_factory=dict)
    votes: set[tuple[str, str, str]] = field(default_factory=set)
    editor: str | None = None
    approved: Request | None = None
    unchecked: bool = False

    def add(self, event: Event, request: Request) -> None:
        self.revisions.setdefault(request.revision, request)
        self.editor = event.by if event.kind == EventKind.REQUEST_EDITED else self.editor
        self.approved = request if request.approved else self.approved


class SignatureCheck:
    """Give it each event of the export, in order."""

    def __init__(self, keys: TrustedKeys, header: dict[str, Json]) -> None:
        self._keys, self._header = replace(keys, source="the list of trusted keys"), header
        self._verified, self._unchecked = Counter[str](), Counter[str]()
        self._findings: list[Finding] = []
        self._failed = 0
        self._run_id, self._has_gap = "", False
        self._requests: dict[str, _Seen] = {}
        self._grants: dict[str, Grant] = {}
        self._grant_uses: list[tuple[int, str, str, str | None, str | None]] = []

    def add(self, record: int, label: str, fields: dict[str, Json]) -> None:
        try:
            event = Event.model_validate(fields)
        except ValidationError as error:
            return self._fail(record, label, [f"it cannot be read: {describe(error)}"])
        if event.run_id != self._run_id:
            self._run_id, self._has_gap, self._requests = event.run_id, bool(self._header.get("since")), {}
        if event.kind == EventKind.TRAIL_MISSING:
            self._has_gap, self._requests = True, {}
        if (request := event.request) is not None:
            seen = self._requests.setdefault(request.id, _Seen(not self._has_gap or event.kind.endswith(".opened")))
            seen.add(event, request)
            if request.grant and request.approved:
                self._grant_uses += [(record, label, request.grant, each.by, request.action) for each in request.votes]
        return self._fail(record, label, [*self._of_signature(event), *self._of_votes(event), *self._of_outcome(event)])

    def report(self) -> SignatureReport:
        """Grants come last in an export, so their uses are judged only now."""
        for record, label, id, by, action in self._grant_uses:
            if (grant := self._grants.get(id)) is None:
                self._unchecked["grant"] += 1
            elif not identity.same(grant.by, by) or grant.action != action:
                self._fail(record, label, [f"its grant was signed by {grant.by}, for {grant.action}"])
        unchecked = [f"{count} {_UNCHECKED[why]}" for why, count in self._unchecked.items()]
        findings = sorted(self._findings, key=lambda each: each.record)
        return SignatureReport(verified=self._verified, failed=self._failed, findings=findings, unchecked=unchecked)

    def _of_signature(self, event: Event) -> list[str]:
        if event.signature is None:
            return self._of_unsigned(event)
        try:
            signed = self._keys.verify(event.signature, event.received_at or event.time)
        except Refusal as refusal:
            return [refusal.message]
        if found := list(differences(event, signed, self._header.get("namespace"), self._before(event, signed))):
            return found
        self._verified[signed.key] += 1
        if event.grant is not None:
            self._grants[event.grant.id] = event.grant
        return self._note_vote(event.request, signed)

    def _of_unsigned(self, event: Event) -> list[str]:
        if event.kind == EventKind.GRANT_MADE:
            return ["the grant has no signature"]
        if event.kind not in DECISIONS or _follows_from_another(event):
            return []
        if event.request is None or needs_signature(event.request):
            return [f"what {event.by} sent has no signature"]
        self._unchecked["plain"] += 1
        return []

    def _before(self, event: Event, signed: Verified) -> Request | None:
        if event.request is None or not isinstance(signed.signal, Decision):
            return None
        return self._requests[event.request.id].revisions.get(signed.signal.revision)

    def _note_vote(self, request: Request | None, signed: Verified) -> list[str]:
        if request is None or not isinstance(signal := signed.signal, Decision):
            return []
        seen = self._requests[request.id]
        seen.votes.add((identity.fold(signal.by or ""), meaning(signal), call_digest(request)))
        if is_edit(signal, request) and signal.revision not in seen.revisions:
            return self._not_in_export(seen, "the export lacks the call that was edited")
        if is_edit(signal, request) and seen.editor != signal.by:
            return [f"the edit was signed by {signal.by}, and is recorded as by {seen.editor}"]
        return []

    def _of_votes(self, event: Event) -> list[str]:
        """Each vote that a request shows must have been signed, for the call that it shows."""
        if (request := event.request) is None or not needs_signature(request):
            return []
        if not request.votes:
            self._unchecked.update(["waived"] * request.approved)
            return []
        if request.grant:
            return []
        seen, call, found = self._requests[request.id], call_digest(request), []
        votes = [(identity.fold(vote.by or ""), vote.decision, call) for vote in request.votes]
        if len(set(votes)) < len(votes):
            found.append("it counts one person's vote twice")
        if request.approved and any(vote.decision != "approve" for vote in request.votes):
            found.append("it is approved by a vote that does not approve")
        for vote, key in zip(request.votes, votes, strict=True):
            if key not in seen.votes:
                seen.votes.add(key)  # so that it is reported once
                problem = f"it has a vote by {vote.by} with no good signature for this call"
                voted_here = any(name == key[0] for name, _, _ in seen.votes - {key})
                found += [problem] if voted_here else self._not_in_export(seen, problem)
        return found

    def _of_outcome(self, event: Event) -> list[str]:
        """What ran after a request must be what that request was approved with."""
        seen, outcome = self._requests.get(event.request_id or ""), event.outcome
        if event.kind != EventKind.ACTION_DONE or seen is None or outcome is None:
            return []
        if (approved := seen.approved) is None:
            asked_to_run = any(each.action for each in seen.revisions.values())
            return ["the action ran, and its request was not approved"] * asked_to_run
        same = canonical([outcome.action, outcome.params]) == canonical([approved.action, approved.params])
        return [] if same or approved.action is None else ["another call ran than the one that was approved"]

    def _not_in_export(self, seen: _Seen, problem: str) -> list[str]:
        """A fault, unless the export says that it begins too late to have it."""
        if seen.whole:
            return [problem]
        self._unchecked.update(["earlier"] * (not seen.unchecked))
        seen.unchecked = True
        return []

    def _fail(self, record: int, label: str, problems: list[str]) -> None:
        self._failed += bool(problems)
        if problems and len(self._findings) < MOST_LISTED:
            self._findings.append(Finding(record=record, text=clip(f"{label}: {problems[0].removesuffix('.')}.", 1000)))


def _follows_from_another(event: Event) -> bool:
    """Whether it needs no signal of its own: a claim lapses, an edit comes with its vote, or nobody had to be asked."""
    if event.receipt is not None or (request := event.request) is None:
        return False
    if event.kind == EventKind.REQUEST_APPROVED:
        return bool(request.grant) or not (request.votes or event.by)
    return event.kind in (EventKind.REQUEST_RELEASED, EventKind.REQUEST_EDITED)
