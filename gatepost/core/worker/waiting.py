"""A node's sleep or listen as the workflow takes it, and the check of an event against what the node expects."""

from datetime import datetime, timedelta

from gatepost.core.graph.graph import Node
from gatepost.core.graph.result import Returned
from gatepost.core.model.serialization import plain
from gatepost.core.protocol.activities import CheckResult, EventCheckInput
from gatepost.core.protocol.transitions import Listen, Sleep, Target, When
from gatepost.core.worker import forms
from gatepost.core.worker.form_schema import form_of
from gatepost.core.worker.host import Host
from gatepost.core.worker.served_app import ServedApp


def sleep_of(result: Returned) -> Sleep:
    return Sleep(do="sleep", until=_when(result.until) or When())


def listen_of(result: Returned, node: Node, target: Target, run_id: str) -> Listen:
    if result.topic is None:
        return Listen(do="listen", to=target, timeout=_when(result.until))
    topic, form = plain(result.topic, "The topic"), None if result.expects is None else form_of(result.expects)
    model = None if form is None else forms.register(forms.Question(node.fn, run_id, topic, form), result.expects)
    return Listen(do="listen", to=target, topic=topic, form=form, model=model, timeout=_when(result.until))


async def check_event(served: ServedApp, task: EventCheckInput, host: Host) -> CheckResult:
    arrival = None if task.signal is None else await host.arrival(task.signal)
    return CheckResult(errors=_errors(served, task), arrival=arrival)


def _errors(served: ServedApp, task: EventCheckInput) -> dict[str, str]:
    if (listen := task.listen) is None or listen.form is None:
        return {}
    if task.data is None:
        return {"data": "it has none"}
    compiled = served.app.graphs.get(task.graph)
    node = compiled.nodes.get(task.node) if compiled else None
    question = forms.Question(node.fn if node else None, task.run_id, listen.topic or "", listen.form)
    return forms.fit(listen.form, forms.expected_by(question, listen.model), None, task.data)[1]


def _when(until: timedelta | datetime | None) -> When | None:
    return None if until is None else When(at=until) if isinstance(until, datetime) else When(delay=until)
