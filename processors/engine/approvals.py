"""A ruling that needs approval waits in the review, until another person gives the same."""

from typing import Any

from vouchline.processors.cases.briefs import CORRECTION
from vouchline.processors.cases.case import RerunState
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.engine import case_codec
from vouchline.processors.engine.corrections import LOST, remember
from vouchline.processors.engine.effects import Skip
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.proposed_rulings import (
    TracedLabel,
    covers,
    held_terms,
    is_proposed_correction,
    require_name,
    require_two_people,
    same_person,
    with_terms,
)
from vouchline.processors.engine.publishing import publish_review
from vouchline.processors.engine.records import CaseEntry, OpenQuestion, Proposed
from vouchline.processors.engine.reviews import forget_if_closed, questions_open_in, set_open, with_brief
from vouchline.processors.engine.settled import keep_event
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.processors.execution.executor import evaluate
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.values import iso


def approval_terms(pipeline: Pipeline, entry: CaseEntry, name: str) -> dict[str, Any]:
    """Which rulings need approval: those that did when the question was opened, and those that the app names now."""
    held, question = held_terms(entry, name), pipeline.plan.by_name.get(name)
    approval = question.review.approval if question and question.review else None
    if not (question and approval) or approval.shown() == held:
        return held
    if approval.when and not approval.holds(_results_for(pipeline, entry, question, approval.when)):
        return held
    if not held:
        return approval.shown()
    if not (approval.answers and "approval_of" in held):
        return {"approval": True}
    return held | {"approval_of": list(dict.fromkeys([*held["approval_of"], *approval.answers]))}


def _results_for(pipeline: Pipeline, entry: CaseEntry, question: PlannedQuestion, condition: str) -> dict[str, Any]:
    """Run the condition, which may be newer than the case, on what the case recorded. It calls no service."""
    keep_event(entry)
    try:
        case = case_codec.as_decided(pipeline, entry["basis"])
    except InvalidEvent:  # the app no longer reads its event
        return {}
    case.rerun = RerunState({})
    for name in pipeline.plan.types.keys() & entry["values"].keys() - {question.name}:
        give_as_fact(pipeline.plan, case, name, entry["values"][name])
    evaluate(pipeline.plan, (condition,), [case])
    return case.facts


def require_approved(pipeline: Pipeline, entry: CaseEntry, label: Label) -> None:
    """For a ruling that cannot wait, as nothing is kept of its case. Raises InvalidEvent if it lacks a person."""
    if isinstance(label, TracedLabel):
        require_two_people({}, label)
    elif covers(approval_terms(pipeline, entry, label.question), label.value):
        raise InvalidEvent(f"this {label.kind} on {label.question} needs a second person; name them in approved_by=")


def meet_proposal(step: EngineStep, entry: CaseEntry, label: Label, sent: int) -> Label:
    """What a label means where a proposal waits. `sent` is the timestamp of its record.

    Its author's retraction withdraws it. A ruling on a proposed correction is a correction too, unless it is older.
    """
    shown = questions_open_in(entry).get(label.question)
    if not (shown and "proposed" in shown):
        return label
    if label.kind == "retract" and same_person(label.by, shown["proposed"]["by"]):
        _withdraw(step, entry, label.question)
    elif label.kind == "ruling" and is_proposed_correction(shown):
        if sent > 0 and iso(sent) < shown["proposed"]["at"]:
            raise InvalidEvent(f"{LOST}{label.question} had an answer already, and a correction now awaits approval")
        return label.model_copy(update={"kind": "correction"})
    return label


def once_approved(step: EngineStep, entry: CaseEntry, label: Label, record: KafkaRecord) -> Label | None:
    """A checked ruling or correction as it is to make a revision, or None if it makes none yet.

    Raises InvalidEvent if it needs approval and has no name.
    """
    name, shown = label.question, questions_open_in(entry).get(label.question)
    proposed = shown.get("proposed") if shown else None
    if proposed and proposed["value"] == label.value:
        if not same_person(require_name(label), proposed["by"]):
            return _approving(step, entry, label, proposed)
        step.effects.skips.append(Skip(record, "repeat"))
    elif shown and is_proposed_correction(shown) and label.value == entry["values"][name]:
        require_name(label)
        _withdraw(step, entry, name)
        step.effects.skips.append(Skip(record, "repeat"))
    elif covers(terms := approval_terms(step.app.pipeline, entry, name), label.value):
        _propose(step, entry, label, with_terms(shown or _for_correction(entry, name), terms))
    else:
        return label
    return None


def _approving(step: EngineStep, entry: CaseEntry, label: Label, proposed: Proposed) -> TracedLabel:
    if label.kind == "ruling":  # so that the first is a repeat if it is delivered again
        remember(step.app.plan.renames, entry, [label.model_copy(update={"by": proposed["by"]})])
    first = {key: value for key, value in proposed.items() if key != "value"}
    return TracedLabel.model_validate({**dict(label), "proposed": first})


def _for_correction(entry: CaseEntry, name: str) -> OpenQuestion:
    reasons, settled = entry["decision"]["answers"][name]["reasons"], entry["settled"][name]
    shown = OpenQuestion(reasons=reasons, allowed=settled["allowed"], candidates=[], shortlist=None, audit=None)
    if "priority" in settled:
        shown["priority"] = settled["priority"]
    return with_brief(shown, CORRECTION)


def _propose(step: EngineStep, entry: CaseEntry, label: Label, shown: OpenQuestion) -> None:
    """It takes the place of any proposal before it."""
    proposed = Proposed(by=require_name(label), value=label.value, at=iso(step.now))
    if label.note:
        proposed["note"] = label.note
    before = entry.get("review")
    set_open(entry, questions_open_in(entry) | {label.question: shown | {"proposed": proposed}})
    if before is None:
        entry["review"]["at"] = proposed["at"]
    publish_review(step, entry, before)


def _withdraw(step: EngineStep, entry: CaseEntry, name: str) -> None:
    before, questions = entry["review"], dict(questions_open_in(entry))
    if is_proposed_correction(questions[name]):
        del questions[name]
    else:
        questions[name] = questions[name].copy()
        del questions[name]["proposed"]
    set_open(entry, questions)
    publish_review(step, entry, before)
    forget_if_closed(entry)
