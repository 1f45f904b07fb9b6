"""What a run that makes a revision takes from the case's entry, and what it leaves there. Replay does the same."""

from typing import Any, cast

from vouchline.processors.cases.briefs import Brief
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.course import Cause, Revises
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.waves import dependents_of
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.proposed_rulings import with_proposals
from vouchline.processors.engine.records import CaseEntry, OpenQuestion, Timer
from vouchline.processors.engine.renaming import rename_as_recorded
from vouchline.processors.engine.reviews import (
    after_default,
    case_entry,
    forget_if_closed,
    questions_open_in,
    quoted_texts,
    set_open,
    with_brief,
)
from vouchline.processors.engine.revisions.requests import Revised
from vouchline.processors.engine.rulings import Revision, add_links, close_question, note_reopened
from vouchline.processors.engine.settled import keep_event, settle, terms_after_run, terms_in
from vouchline.processors.execution.answers_as_facts import is_waiting
from vouchline.schemas.records import Label

LOST_AFTER = 3_600_000
"""The milliseconds after which a run that has not come back is given up, so that rulings need not wait for ever."""

_RECALLED = Brief("reopened", "It was answered like a similar case, whose ruling has since been corrected.")


def cause_of_ruling(plan: Plan, entry: CaseEntry, label: Label) -> Cause | None:
    """The cause of the run that a checked ruling needs, or None if it changes nothing else."""
    values = entry["values"] | {label.question: label.value}
    dependents = values.keys() & dependents_of(plan, [label.question])
    freed = [name for name in freed_by_deploy(plan, entry, values) if name not in dependents]
    is_read = dependents or label.question in plan.emits_build_on
    if not freed and (values == entry["values"] or not is_read):
        return None
    cause: Cause = {"label": label.model_dump(exclude_none=True)}
    if freed:
        cause["again"] = freed
    return cause


def freed_by_deploy(plan: Plan, entry: CaseEntry, values: dict[str, Any]) -> list[str]:
    """The waiting questions that lack none of `values`. After a deploy, one may not read what it was waiting for."""
    waited = (plan.by_name[name] for name in entry.get("waiting", ()) if name in plan.by_name)
    return [one.name for one in waited if not is_waiting(one, values)]


def is_in_vain(cause: Cause, values: dict[str, Any]) -> bool:
    """Whether a run that the engine started for a theme has ended with these `values`, and so with no answer."""
    return "theme" in cause and all(values.get(name) is None for name in cause["again"])


def follows_correction(cause: Cause) -> bool:
    return "corrected" in cause or cause.get("label", {}).get("kind") == "correction"


def begin_run(entry: CaseEntry, cause: Cause, token: str, now: int) -> Revises:
    """Note in the entry that a run is under way. A question that has been ruled on leaves the review at once."""
    allowed = {name: shown["allowed"] for name, shown in questions_open_in(entry).items()}
    if "renamed" in entry:
        cause = {**cause, "was": entry["renamed"]}
    entry["revising"] = {"token": token, "cause": cause, "until": now + LOST_AFTER}
    allowed |= {name: entry["settled"][name]["allowed"] for name in cause.get("reopened", ())}
    keep_event(entry)
    if label := cause.get("label"):
        close_question(entry, label["question"], label["value"])
    revises = Revises(cause=cause, before=entry["decision"]["answers"], allowed=allowed, token=token)
    revises["proposed"] = list(entry.get("rows", ()))
    if "was" in entry:
        revises["was"] = entry["was"]
    if deadlines := running_timers(entry, "deadline"):
        revises["until"] = min(timer["due"] for timer in deadlines.values())
    return revises


def running_timers(entry: CaseEntry, clock: str) -> dict[str, Timer]:
    """By question, the timers on one clock that have not fired."""
    timers = entry.get("timers", {})
    return {name: its[clock] for name, its in timers.items() if clock in its and not its[clock]["fired"]}


def result_of_run(pipeline: Pipeline, case: Case, at: int) -> Revised:
    """For a case that has been through its last wave."""
    assert case.course
    assert case.course.revises
    links = [(stage, payload.decode()) for stage, payload in case.pending_links]
    entry = case_entry(pipeline.plan, case, pipeline.decision(case, at), at)
    timing = {"timing": case.timing.to_stored()} if case.timing else {}
    if renamed := case.course.revises["cause"].get("was"):
        entry["renamed"] = renamed
    terms = terms_after_run(pipeline.plan, case)
    if (quoting := quoted_texts(pipeline.plan, case, [*questions_open_in(entry), *terms]))["of"]:
        entry["quoting"] = quoting
    return Revised(case.course.revises["token"], links, case.course.decided, dict(entry) | timing | {"terms": terms})


def end_run(entry: CaseEntry, revised: Revised, at: int, salt: bytes) -> Revision:
    """Make the run's result the case's next revision."""
    fresh = cast(CaseEntry, revised.entry)
    if "renamed" in fresh:  # the run may have been under another catalog than the one that started it
        rename_as_recorded(entry, {"was": fresh["renamed"]})
    cause = entry.pop("revising")["cause"]
    links = [(stage, payload.encode()) for stage, payload in revised.links]
    revision = add_links(entry, links, fresh["decision"]["answers"], fresh["decision"]["version"], at, salt)
    if mark := fresh.get("canary"):
        entry["canary"] = entry["decision"]["canary"] = mark
    elif entry.pop("canary", None):
        del entry["decision"]["canary"]
    # The model was not asked about a question that only got its default, so labels still teach and test it.
    proposed_anew = [name for name in revised.decided if name not in cause.get("timeouts", ())]
    for name in proposed_anew:
        entry.get("rows", {}).pop(name, None)
        entry.get("stakes", {}).pop(name, None)
        entry.get("judged", {}).pop(name, None)
    if "rows" in fresh:
        entry["rows"] = entry.get("rows", {}) | fresh["rows"]
        entry["stakes"] = entry.get("stakes", {}) | fresh["stakes"]
    if "options" in fresh:  # a question that was not decided again may still be limited to its former options
        entry["options"] = fresh["options"] | {
            name: kept for name, kept in entry.get("options", {}).items() if name not in revised.decided
        }
    if "emit_inputs" in fresh:
        entry["emit_inputs"] = entry.get("emit_inputs", {}) | fresh["emit_inputs"]
    if "secrets" in fresh:
        entry["secrets"] = sorted({*entry.get("secrets", ()), *fresh["secrets"]})
    if quoting := fresh.get("quoting"):
        old = entry.get("quoting", quoting)
        texts = old["texts"] | {
            name: text for name, text in quoting["texts"].items() if text or name not in old["texts"]
        }
        entry["quoting"] = {
            "of": old["of"] | quoting["of"],
            "locales": old["locales"] | quoting["locales"],
            "texts": texts,
        }
    _settle_answers(entry, cause, revised)
    shown = questions_open_in(entry)
    questions = _open_after(shown, questions_open_in(fresh), revised.decided, proposed_anew)
    questions = with_proposals(shown, questions, revised.decided, cause)
    for name in questions_open_in(fresh).keys() & cause.get("reopened", ()):
        reopened = with_brief(fresh["review"]["questions"][name], _RECALLED)
        questions[name] = cast(OpenQuestion, {**reopened, **terms_in(entry["settled"][name])})
        if name in shown:  # it was drawn for audit, and its theme must not take it out of that sample
            questions[name].pop("theme", None)
    timers_before, postponed = entry.get("timers", {}), fresh.get("postponed", [])
    postponed += [name for name in entry.pop("postponed", ()) if name not in revised.decided]
    _merge_timers(entry, fresh)
    for name in postponed:  # it stays with a person if it was there, and otherwise goes to none
        if name in shown and not shown[name]["audit"]:
            questions[name], entry["timers"][name] = shown[name], timers_before.get(name, {})
        else:
            questions.pop(name, None)
            entry["timers"].get(name, {}).pop("review", None)
    entry["values"], entry["waiting"] = fresh["values"], fresh.get("waiting", [])
    entry["basis"] = {"event": entry["basis"]["event"]} | fresh["basis"]
    if postponed:
        entry["postponed"] = postponed
    set_open(entry, questions)
    forget_if_closed(entry)
    return revision


def _settle_answers(entry: CaseEntry, cause: Cause, revised: Revised) -> None:
    answers, terms = entry["decision"]["answers"], revised.entry.get("terms", {})
    if "label" in cause:
        settle(entry, cause["label"]["question"], "human")
    for name in terms:
        taught = {"teachers": cause["teachers"]} if "theme" in cause and name in cause["again"] else {}
        settle(entry, name, answers[name]["by"], terms[name] | taught)
    left_open = [name for name in (*revised.decided, *cause.get("reopened", ())) if name not in terms]
    if follows_correction(cause):  # a ruling that is on its way was given in the light of the wrong answer
        for name in left_open:
            settle(entry, name, None)
    else:
        note_reopened(entry, [name for name in left_open if entry["values"].get(name) is not None])


def _open_after(
    before: dict[str, OpenQuestion], after: dict[str, OpenQuestion], decided: list[str], proposed_anew: list[str]
) -> dict[str, OpenQuestion]:
    questions = {name: shown for name, shown in before.items() if shown["audit"] and name not in decided}
    for name, shown in after.items():
        if name not in before or name in proposed_anew:
            questions[name] = shown
        elif name in decided:
            questions[name] = after_default(before[name], shown)
        else:
            questions[name] = before[name] | {"allowed": shown["allowed"]}
        if "theme" in before.get(name, ()) and not shown["audit"]:  # a case joins a theme only once
            questions[name]["theme"] = before[name]["theme"]
    return questions


def _merge_timers(entry: CaseEntry, fresh: CaseEntry) -> None:
    """A question that is still open keeps its due times."""
    before, entry["timers"] = entry.get("timers", {}), fresh.get("timers", {})
    for name, timers in entry["timers"].items():
        for clock in timers.keys() & before.get(name, {}).keys():
            earlier = before[name][clock]
            timers[clock] = {"due": earlier["due"], "fired": earlier["fired"] or timers[clock]["fired"]}
