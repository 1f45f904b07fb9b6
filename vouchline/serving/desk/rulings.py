"""Checking a reviewer's ruling, claiming its question at the desk, sending it, and waiting for its fate."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from vouchline.processors.engine.decoding import in_present_names, with_typed_value
from vouchline.processors.engine.former_questions import ruling_in_former_terms
from vouchline.processors.engine.proposed_rulings import same_person
from vouchline.processors.engine.renaming import renames_for
from vouchline.schemas.errors import InvalidEvent, Unavailable
from vouchline.schemas.records import Label
from vouchline.schemas.values import plain, show
from vouchline.serving.backend.closed_questions import why_not_open
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import Backend, Conflict, NotFound
from vouchline.serving.desk import leases
from vouchline.serving.desk.fates import AWAITS_APPROVAL, SENT, CaseView, Fate, by_person
from vouchline.serving.desk.records import CaseState, SentRuling
from vouchline.serving.desk.requests import Ruling
from vouchline.serving.desk.store import HOUR, MINUTE

WAIT = 15
"""For how many seconds a request waits for the workers, unless it says otherwise."""
_TO_SEND = MINUTE // 2
"""How long a claim holds while its label is not known to be on the topic, as when its server has died."""
_TO_BE_TAKEN = HOUR
"""How long it holds after that. The label may yet be lost, to retention for one."""
_MOST_REMEMBERED = 50


class Checked(NamedTuple):
    """A ruling that may be sent."""

    label: Label
    """With its value as the reviewer gave it."""
    sent: SentRuling


async def rule(backend: Backend, case: str, ruling: Ruling, by: str, seconds: float = WAIT) -> Fate:
    """Send a ruling, and wait so many seconds for its fate. It is safe to call again, on any server.

    Raises Conflict if it has lost, and InvalidEvent if it is refused.
    """
    async with backend.waiting_place():
        checked = check(backend, case, ruling, by)
        if isinstance(checked, Fate):
            return checked
        sent = await asyncio.to_thread(send, backend, case, checked)
        await backend.until(lambda: fate_of(backend, case, sent).state != "sent", seconds)
        fate = fate_of(backend, case, sent)
        if fate == AWAITS_APPROVAL:
            await asyncio.to_thread(_note_proposal, backend, case)
    if fate.state == "lost":
        raise Conflict(fate.detail)
    if fate.state == "refused":
        raise InvalidEvent(fate.detail)
    return fate


def fate_of(backend: Backend, case: str, sent: SentRuling) -> Fate:
    return CaseView(backend, case).fate(sent, backend.desk.now())


def check(backend: Backend, case: str, ruling: Ruling, by: str) -> Checked | Fate:
    """The fate of a ruling that has had its effect before. Raises for one that cannot have any."""
    view = CaseView(backend, case)
    known = view.review or view.latest
    if known is None:
        raise NotFound(f"there is no review of {show(case)}")
    label = _typed(view, Label(id=known["id"], by=by, case=case, **dict(ruling)))
    question, value = label.question, plain(label.value)
    shown = view.open[question] if view.is_open(question) else None
    proposed = shown.get("proposed") if shown else None
    fate = _fate_if_repeated(view, question, by, value, backend.desk.now())
    if fate and fate != SENT:
        return fate
    revision = view.latest["revision"] if view.latest else 0
    if label.kind == "correction":
        _require_correctable(view, label)
    elif not (shown or fate):
        raise Conflict(why_not_open(view.plan, view.latest, question))
    if shown and shown["allowed"] is not None and label.value not in shown["allowed"]:
        left = " or ".join(map(show, shown["allowed"]))
        raise InvalidEvent(f"a failed hard check or a constraint leaves only {left}")
    sent = SentRuling(
        question=question,
        by=by,
        value=value,
        kind=ruling.kind,
        revision=revision,
        is_audit=bool(shown and shown.get("audit")),
        follows=proposed["at"] if proposed else None,
        until=0,
    )
    # By `replaces`, the workers know a ruling that has lost a race from a late label, and learn nothing from it.
    replaces = revision if view.latest else None
    return Checked(label.model_copy(update={"value": ruling.value, "replaces": replaces}), sent)


def _fate_if_repeated(view: CaseView, question: str, by: str, value: Any, now: int) -> Fate | None:
    """It is `SENT` if the question has left the review, and the revision that the ruling makes is still to come."""
    if view.is_open(question):
        is_own = view.has_proposed(question, by)
        proposed = view.open[question].get("proposed")
        return AWAITS_APPROVAL if is_own and proposed and view.agrees(question, proposed["value"], value) else None
    if view.is_own(view.latest, question, by, value):
        return Fate("taken", "it was taken before", view.latest)
    if not (earlier := view.sent_before(question, by, value)):
        return None
    fate = view.fate(earlier, now)
    stands = view.agrees(question, view.answer(view.latest, question).get("value"), value)
    has_rejected = fate.state == "taken" and earlier.follows and stands  # that makes no revision
    return fate if has_rejected or fate in (SENT, AWAITS_APPROVAL) else None


def _typed(view: CaseView, label: Label) -> Label:
    """Only the workers know the options of a question that was removed, and they may yet refuse its ruling."""
    label = in_present_names(label, renames_for(view.plan, view.review or {}))
    try:
        return with_typed_value(label, view.plan)
    except InvalidEvent as refusal:
        if label.question not in view.open:
            raise
        return ruling_in_former_terms(view.plan, label, view.open[label.question], None, refusal)


def _require_correctable(view: CaseView, label: Label) -> None:
    question = label.question
    answer = view.answer(view.latest, question)
    if not answer or answer["status"] == "abstain" or view.open.get(question, {}).get("audit"):
        raise Conflict(f"{question} has no answer to correct; if it is open, send a ruling")
    if view.latest and not view.latest["revision"]:
        raise Conflict(f"the app's first answer to {question} cannot be corrected; send the right one as an outcome")
    if label.replaces is not None:
        seen = next((one for one in view.revisions if one["revision"] == label.replaces), None)
        if seen is None:
            raise Conflict(f"this server has not read a revision {label.replaces} of the case")
        if view.answer(seen, question) != answer:
            raise Conflict(why_not_open(view.plan, view.latest, question))
    if answer["by"] == "human" and question not in view.open and view.agrees(question, answer["value"], label.value):
        raise Conflict(why_not_open(view.plan, view.latest, question))


def send(backend: Backend, case: str, checked: Checked) -> SentRuling:
    """Claim the question, and then send the label, unless that was done before. Raises Conflict if another has it."""
    desk, sent = backend.desk, checked.sent

    def note(state: CaseState, now: int) -> CaseState:
        return _placed(CaseView(backend, case), state, now, placed)

    try:
        desk.make_postponed()
        state = desk.change(case, lambda state, now: _claimed(CaseView(backend, case), state, now, sent))
    except (Unavailable, KafkaException):  # the workers settle a race too, only later
        placed = _labelled(backend, checked.label, sent)
        desk.postpone(case, note)
        return placed
    sent = next(one for one in state.rulings if _is_same_source(one, sent))
    if sent.place:
        return sent
    placed = _labelled(backend, checked.label, sent)
    try:
        desk.change(case, note)
    except (Unavailable, KafkaException):  # it has been sent, and the caller must not think otherwise
        desk.postpone(case, note)
    return placed


def _labelled(backend: Backend, label: Label, sent: SentRuling) -> SentRuling:
    return sent.model_copy(update={"place": backend.label(label), "until": backend.desk.now() + _TO_BE_TAKEN})


def _claimed(view: CaseView, state: CaseState, now: int, new: SentRuling) -> CaseState:
    question = new.question
    rivals = [one for one in view.pending(state, now) if view.present(one.question) == question]
    if any(_is_same_source(one, new) and view.agrees(question, one.value, new.value) for one in rivals):
        return state
    if rivals and not _approves(view, new, rivals):
        first = rivals[0]
        who = "you have" if first.by == new.by else f"{first.by} has"
        value = show(view.masked(first.value))
        raise Conflict(f"{who} ruled on {question} already, as {value}; the workers have yet to take that")
    new = new.model_copy(update={"until": now + _TO_SEND})
    if (fate := view.fate(new, now)).state == "lost":  # since it was checked
        raise Conflict(fate.detail)
    return _with_ruling(view.with_news(state, now), new)


def _with_ruling(state: CaseState, new: SentRuling) -> CaseState:
    others = [one for one in state.rulings if not _is_same_source(one, new)]
    return state.model_copy(update={"rulings": (*others, new)[-_MOST_REMEMBERED:]})


def _approves(view: CaseView, new: SentRuling, rivals: list[SentRuling]) -> bool:
    """Whether the one ruling that is on its way will await approval, and the new one gives that."""
    first, shown = rivals[0], view.open.get(new.question, {})
    proposed = shown.get("proposed")
    if len(rivals) > 1 or not shown.get("approval") or first.value not in shown.get("approval_of", [first.value]):
        return False
    if proposed and view.agrees(new.question, proposed["value"], first.value):
        return False
    return not same_person(first.by, new.by) and view.agrees(new.question, first.value, new.value)


def _placed(view: CaseView, state: CaseState, now: int, placed: SentRuling) -> CaseState:
    """The state once the label is on the topic. A reviewer who has ruled on every open question leaves the case."""
    if not (view.review or view.latest):  # it was erased meanwhile
        return state
    if not any(_is_same_source(one, placed) and one.place and one.until > placed.until for one in state.rulings):
        state = _with_ruling(state, placed)
    return state if view.left_for(placed.by, state, now) else leases.finish(state, now, placed.by)


def _is_same_source(one: SentRuling, other: SentRuling) -> bool:
    return (one.question, one.by) == (other.question, other.by)


def _note_proposal(backend: Backend, case: str) -> None:
    with suppress(Unavailable, KafkaException):  # a later sweep does it too
        backend.desk.change(case, CaseView(backend, case).with_news)


def own_fates(backend: Backend, case: str, by: str) -> JsonRecord:
    """By question, the fate and the value of a reviewer's latest ruling on a case."""
    if problem := backend.unready():
        raise Unavailable(problem)
    backend.desk.catch_up()
    backend.desk.make_postponed()
    view, now = CaseView(backend, case), backend.desk.now()
    if not (view.review or view.latest):
        raise NotFound(f"there is no review of {show(case)}")
    found: dict[str, tuple[Fate, Any]] = {}
    for name, answer in view.latest["answers"].items() if view.latest else ():  # the desk forgets a closed case
        if by_person(answer, by):
            found[view.present(name)] = Fate("taken", "it is the answer"), answer["value"]
    for name, shown in view.open.items():
        if view.has_proposed(name, by):
            found[name] = AWAITS_APPROVAL, shown["proposed"]["value"]
    for sent in backend.desk.state(case).rulings:
        if sent.by == by:
            found[view.present(sent.question)] = view.fate(sent, now), sent.value
    return {name: {"state": fate.state, "detail": fate.detail, "value": value} for name, (fate, value) in found.items()}
