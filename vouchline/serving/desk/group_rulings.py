"""Ruling on many cases at once, with exceptions.

Each ruling teaches its theme, whose other reviews the workers then decide again. So all the cases are first set apart
from their theme: none can then get another case's answer, however late its own ruling comes, or if it has none.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import KafkaException

from vouchline.processors.engine.decoding import with_typed_value
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.revisions.requests import SetApart
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.values import now, show
from vouchline.serving.backend.closed_questions import why_not_open
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import Backend, Conflict, message_of
from vouchline.serving.desk import rulings
from vouchline.serving.desk.fates import SENT, CaseView, Fate
from vouchline.serving.desk.records import SentRuling
from vouchline.serving.desk.requests import GroupRuling, Ruling
from vouchline.serving.service import Service

_SENT_AT_ONCE = 8
_LEFT_OPEN = Fate("left open", "it stays for a person, and its theme will not answer it")


@dataclass
class _Member:
    """One case of a group."""

    backend: Backend
    case: str
    question: str
    ruling: Ruling | None
    """None if it is to stay open."""
    sent: SentRuling | None = None
    fate: Fate = SENT

    def look(self) -> bool:
        """Bring its fate up to date. Returns whether it is settled."""
        if self.fate.state == "sent":
            self.fate = rulings.fate_of(self.backend, self.case, self.sent) if self.sent else self._fate_if_unruled()
        return self.fate.state != "sent"

    def _fate_if_unruled(self) -> Fate:
        view = CaseView(self.backend, self.case)
        question = view.present(self.question)
        if view.is_open(question):
            return SENT if "theme" in view.open[question] else _LEFT_OPEN
        if view.latest is None:
            return Fate("refused", f"there is no review of {show(self.case)}")
        return Fate("lost", why_not_open(view.plan, view.latest, question))


async def rule_on_group(service: Service, group: GroupRuling, by: str, seconds: float) -> JsonRecord:
    """Each case's result, after at most so many seconds of waiting. It is safe to call again, on any server.

    Raises InvalidEvent, and sends nothing, if a value is no answer to the question.
    """
    async with service.backend.waiting_place():
        members = await asyncio.to_thread(_send_group, service, group, by)
        deadline = time.monotonic() + seconds
        while not await asyncio.to_thread(_look_at, members) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
    return {"results": [{"case": one.case, "state": one.fate.state, "detail": one.fate.detail} for one in members]}


def _look_at(members: list[_Member]) -> bool:
    settled = [member.look() for member in members]
    return all(settled)


def _send_group(service: Service, group: GroupRuling, by: str) -> list[_Member]:
    question = group.question
    each: dict[str, Ruling | None] = dict.fromkeys(
        group.cases, Ruling(question=question, value=group.value, note=group.note)
    )
    for one in group.exceptions:
        each[one.case] = None if one.value is None else Ruling(question=question, value=one.value, note=one.note)
    members = [_Member(service.backend_of(case), case, question, ruling) for case, ruling in each.items()]
    for member in members:
        if member.ruling and member.backend.index.get("reviews", member.case):
            with_typed_value(
                Label(id=member.case, question=question, value=member.ruling.value), member.backend.app.plan
            )
    for backend in service.reviewed:
        _set_apart(backend, [member.case for member in members if member.backend is backend], question)
    _send_each(members, by)
    return members


def _set_apart(backend: Backend, cases: list[str], question: str) -> None:
    requests = []
    for case in cases:
        view = CaseView(backend, case)
        if view.review and "theme" in view.open.get(view.present(question), ()):
            record = KafkaRecord("", 0, 0, now(), None, None, {})
            requests.append(RequestInput(record, view.review["id"], case, SetApart(view.present(question))))
    if requests:
        backend.request(requests)


def _send_each(members: list[_Member], by: str) -> None:
    """Once Kafka has failed, no more are tried, as each would wait for it in turn."""
    outage: list[Fate] = []

    def send(member: _Member) -> None:
        if member.ruling is None:
            return
        if outage:
            member.fate = outage[0]
            return
        try:
            checked = rulings.check(member.backend, member.case, member.ruling, by)
            if isinstance(checked, Fate):
                member.fate = checked
            else:
                member.sent = rulings.send(member.backend, member.case, checked)
        except (Unavailable, KafkaException) as error:
            member.fate = Fate("refused", f"{message_of(error)}; send it again")
            outage.append(member.fate)
        except VouchlineError as error:
            member.fate = Fate("lost" if isinstance(error, Conflict) else "refused", message_of(error))

    with ThreadPoolExecutor(_SENT_AT_ONCE) as threads:
        list(threads.map(send, members))
