"""Handling a request about a case, on the partition of its event's id."""

from typing import assert_never

from vouchline.processors.cases.course import Cause
from vouchline.processors.cases.timing import Timing
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.courses import questions_to_redo
from vouchline.processors.engine.effects import DeadLetter, Effects, HandOver, Skip
from vouchline.processors.engine.inputs import LabelInput, RequestInput
from vouchline.processors.engine.labels import find_entry, take_up_waiting, tell_sequencer, withdraw_rulings
from vouchline.processors.engine.parking import drop_parked, park
from vouchline.processors.engine.proposed_rulings import TracedLabel, has_answer
from vouchline.processors.engine.publishing import publish_review, publish_revision
from vouchline.processors.engine.records import CaseEntry, Revising
from vouchline.processors.engine.renaming import rename_entry, renamed_answers, renames_for
from vouchline.processors.engine.reviews import (
    forget_if_closed,
    give_due_times,
    open_to_a_person,
    questions_open_in,
    set_open,
)
from vouchline.processors.engine.revisions.alarms import set_alarms
from vouchline.processors.engine.revisions.requests import Abandon, Again, Due, Park, Revised, Revisit, SetApart, Taught
from vouchline.processors.engine.revisions.runs import (
    LOST_AFTER,
    end_run,
    follows_correction,
    freed_by_deploy,
    is_in_vain,
)
from vouchline.processors.engine.revisions.setting_apart import set_apart, was_set_apart
from vouchline.processors.engine.revisions.starting import fire_timers, follow_renames, start_run
from vouchline.processors.engine.revisions.theme_queues import list_in_themes
from vouchline.processors.engine.revisions.theme_visits import handle_for_theme
from vouchline.processors.engine.rulings import apply_ruling
from vouchline.processors.engine.step import EngineStep
from vouchline.schemas.field_paths import root_of
from vouchline.schemas.record_json import record_from_json, record_to_json
from vouchline.schemas.records import KafkaRecord, Label

MOST_ORDERS = 10
"""How many orders may wait for one case's run. A further one is skipped."""


def handle(step: EngineStep, given: RequestInput) -> None:
    """A request about a case that has been erased, or about a run that was given up, does nothing."""
    record, event_id, case, request = given
    if isinstance(request, Taught | Revisit):
        handle_for_theme(step, given, request)
        return
    partition = step.partitioning.partition_for(event_id)
    if partition not in step.state:
        step.effects.hand_overs.append(HandOver(partition, given))
        return
    if isinstance(request, Park) and request.token is None:
        park(step.state[partition], case, record, request)
        return
    entry = find_entry(step.index[partition], event_id, case, record)
    if entry is None or "decision" not in entry:
        if isinstance(request, Again):
            step.effects.skips.append(Skip(record, "repeat"))
        return
    step = step.for_entry(entry)
    follow_renames(step, entry)
    revising = entry.get("revising")
    match request:
        case Due():
            _ring(step, entry, request, record)
        case Again():
            _decide_again(step, entry, request, record)
        case SetApart():
            set_apart(step, entry, request.question)
        case _ if revising is None or request.token != revising["token"]:
            return
        case Park():
            entry["revising"]["until"] = request.until + LOST_AFTER
            park(step.state[partition], case, record, request)
        case Revised():
            _finish(step, entry, request, record)
        case Abandon():
            _abandon(step, entry, record, request.may_run_code)
        case _:
            assert_never(request)
    set_alarms(step, event_id, entry)
    list_in_themes(step, entry)


def give_up_request(failed: RequestInput, partition: int, reason: str, effects: Effects) -> None:
    """Make a dead letter of a request that cannot be handled, and see that its case is not left waiting for it."""
    request = failed.request
    if isinstance(request, Revised):
        effects.hand_overs.append(HandOver(partition, failed._replace(request=Abandon(request.token))))
    elif isinstance(request, Abandon) and request.may_run_code:
        effects.hand_overs.append(HandOver(partition, failed._replace(request=request._replace(may_run_code=False))))
    what = f"the theme {request.theme}" if isinstance(request, Taught | Revisit) else f"the case {failed.case}"
    reason = f"{what} could not be decided again: {reason}"
    effects.dead_letters.append(DeadLetter(failed.record, "internal", reason))


def _ring(step: EngineStep, entry: CaseEntry, due: Due, record: KafkaRecord) -> None:
    if "revising" in entry:
        if entry["revising"]["until"] <= due.until:
            reason = f"the case {entry['case']} was to be decided again, and that run has not come back"
            step.effects.dead_letters.append(DeadLetter(record_from_json(entry["echo"]), "internal", reason))
            lost = RequestInput(record, entry["decision"]["id"], entry["case"], Abandon(entry["revising"]["token"]))
            step.effects.hand_overs.append(HandOver(step.partitioning.partition_for(lost.event_id), lost))
            entry["revising"]["until"] = due.until + LOST_AFTER
    else:
        fire_timers(step, entry, due.clock, due.until)


def _decide_again(step: EngineStep, entry: CaseEntry, order: Again, record: KafkaRecord) -> None:
    """An answer that was only drawn for audit is not decided again. A question that the app has removed is dropped."""
    plan, shown = step.app.plan, questions_open_in(entry)
    present = renames_for(plan, entry).question
    asked = set(map(present, order.questions))
    named = [name for name in shown if present(name) in asked and (present(name) in plan.types) != order.drops_removed]
    removed = named if order.drops_removed else []
    names = [name for name in named if not has_answer(shown[name])]
    if removed:
        names += freed_by_deploy(plan, entry, entry["values"])
        _end_audits(step, entry, [name for name in removed if has_answer(shown[name])])
    if not names or len(entry["revising"].get("orders", ()) if "revising" in entry else ()) >= MOST_ORDERS:
        step.effects.skips.append(Skip(record, "repeat"))
    elif "revising" in entry:
        entry["revising"].setdefault("orders", []).append((list(order), record_to_json(record)))
    else:
        cause: Cause = {"again": names, "by": order.by}
        if order.note:
            cause["note"] = order.note
        if removed:
            cause["drops_removed"] = True
        start_run(step, entry, cause)


def _end_audits(step: EngineStep, entry: CaseEntry, names: list[str]) -> None:
    """Take these questions out of the review. Their answers stand, so that makes no revision."""
    before = entry.get("review")
    if names:
        set_open(entry, {name: shown for name, shown in questions_open_in(entry).items() if name not in names})
        publish_review(step, entry, before)
        forget_if_closed(entry)


def _finish(step: EngineStep, entry: CaseEntry, revised: Revised, record: KafkaRecord) -> None:
    before, revising = entry.copy(), entry["revising"]
    if _is_dropped(revising, revised) or was_set_apart(entry):
        del entry["revising"]
        _go_on(step, entry, before, revising, record)
        return
    revision = end_run(entry, revised, step.now, step.random())
    step = step.for_entry(entry)  # the run may have been another version's
    if "timing" in revised.entry:
        step.effects.timings[entry["case"], revision.decision["revision"]] = Timing.from_stored(revised.entry["timing"])
    publish_revision(step, entry, before, revision)
    _go_on(step, entry, before, revising, record)


def _is_dropped(revising: Revising, revised: Revised) -> bool:
    """A run for a theme makes no revision if it brings no answer, or if a label has come meanwhile."""
    cause = revising["cause"]
    return is_in_vain(cause, revised.entry["values"]) or ("theme" in cause and bool(revising.get("labels")))


def _abandon(step: EngineStep, entry: CaseEntry, record: KafkaRecord, may_run_code: bool) -> None:
    """Leave to a person what the run was to decide. A ruling that caused it still makes its revision."""
    shown = entry.get("review")
    rename_entry(renames_for(step.app.plan, entry), entry)
    publish_review(step, entry, shown)
    before, revising = entry | {"values": entry["values"].copy()}, entry.pop("revising")
    cause, answers = revising["cause"], entry["decision"]["answers"]
    if "label" in cause:
        redone = questions_to_redo(step.app.plan, cause, answers)
        label, reopened = TracedLabel.model_validate(cause["label"]), sorted(redone & answers.keys())
        revision = apply_ruling(entry, label, step.now, step.random(), reopened, step.app.version)
        if reopened:
            give_due_times(step.app.plan, entry, reopened, step.now)
        _forget_emitted_facts(step.app.plan, entry)
        publish_revision(step, entry, before, revision, may_run_code)
    else:
        named = [name for name in cause.get("again", ()) if name in step.app.plan.by_name]
        unasked = [name for name in named if name not in questions_open_in(entry)]
        open_to_a_person(entry, unasked)
        give_due_times(step.app.plan, entry, unasked, step.now)
        publish_review(step, entry, before.get("review"))
    forget_if_closed(entry)
    if not may_run_code:  # each label is then tried as a record of its own
        partition = step.partitioning.partition_for(before["decision"]["id"])
        for held in map(record_from_json, revising.pop("labels", ())):
            step.effects.hand_overs.append(HandOver(partition, LabelInput(held, partition, forwarded=True)))
    _go_on(step, entry, before, revising, record)


def _forget_emitted_facts(plan: Plan, entry: CaseEntry) -> None:
    """Those that read an answer are out of date, and so must not be emitted."""
    kept = entry.get("emit_inputs", {})
    for name in [name for name in kept if not plan.emits_build_on.isdisjoint(plan.dependencies([root_of(name)]))]:
        kept[name] = {"failed": f"{name} could not be computed again after the ruling"}


def _go_on(step: EngineStep, entry: CaseEntry, before: CaseEntry, revising: Revising, record: KafkaRecord) -> None:
    """After a run: have aggregates count the answers that it changed, and take up all that waited for it."""
    event_id = before["decision"]["id"]
    drop_parked(step.state[step.partitioning.partition_for(event_id)], entry["case"])
    follow_renames(step, entry)
    earlier = renames_for(step.app.plan, entry).values(before["values"])
    for name, value in entry["values"].items():
        if value != earlier.get(name):
            answer = Label(id=event_id, case=entry["case"], question=name, value=value)
            tell_sequencer(step, "ruled", answer, record)
    if follows_correction(revising["cause"]):
        answers = renamed_answers(renames_for(step.app.plan, entry), before["decision"]["answers"])
        for name, settled in entry.get("settled", {}).items():
            if settled["by"] != "human" and name in answers and answers[name]["by"] == "human":
                withdraw_rulings(step, entry, event_id, name, record)
    take_up_waiting(step, event_id, entry, revising.get("labels", []))
    for order, its_record in revising.get("orders", ()):
        _decide_again(step, entry, Again(*order), record_from_json(its_record))
