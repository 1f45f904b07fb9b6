"""Which stored answers the present catalog and model would flip, and which part is responsible for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from vouchline.processors.audit.provenance import was_broken
from vouchline.processors.audit.verify import manifest_of
from vouchline.processors.catalog.constraint_groups import tied_to
from vouchline.processors.changes.rerun import ABSENT, Outcome, Rerun
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.values import parse

EVENT_MODEL = "the event model"


@dataclass(frozen=True)
class Flip:
    case: str
    id: str
    question: str
    part: str
    kind: Literal["flip", "unknown", "dead letter"]
    was: Any
    """None is an abstention."""
    now: Any
    reasons: list[str]
    ruled: Any
    """What a person made of it since, if one did."""


@dataclass(frozen=True)
class _Change:
    """From one catalog to the present one."""

    old: dict[str, Any]
    parts: list[str]
    """Those that are new or differ, from the answers back to the event."""
    void: set[str]
    """The recorded parts, models and learned questions whose stored results no longer apply."""
    questions: set[str]
    event: bool


class Differ:
    def __init__(self, pipeline: Pipeline, models: ModelRegistry) -> None:
        self._pipeline, self._plan, self._models = pipeline, pipeline.plan, models
        self._parts = parse(pipeline.manifest)["parts"]
        self._change = lru_cache(maxsize=64)(self._change_from)

    def _change_from(self, manifest: bytes) -> _Change:
        before, after = parse(manifest), parse(self._pipeline.manifest)
        old, new = before["parts"], after["parts"]
        parts = [name for name in new if old.get(name, {}).get("fingerprint") != new[name]["fingerprint"]]
        questions = {name for name, mark in after["questions"].items() if before["questions"].get(name) != mark}
        void = {name for name in parts if new[name]["kind"] == "model" or name in self._plan.recorded}
        void |= questions & {question.name for question in self._plan.learned}
        parts.sort(key=lambda name: -self._plan.rank[name])
        return _Change(old, parts, void, questions, before["event"] != after["event"])

    def flips(self, trace: Trace) -> Iterator[Flip]:
        """The trace must be intact, and have reached dispatch."""
        rerun = Rerun(self._pipeline, self._models, trace)
        change = self._change(manifest_of(trace, rerun.entries[0]))
        shared = [question for question in rerun.answers if question in self._plan.types]

        def flip(question: str, part: str, kind: Any, now: Any, reasons: list[str]) -> Flip:
            last, was = rerun.last_answers[question], rerun.answers[question]["value"]
            values = [was, now, last["value"] if last["by"] == "human" else None]
            was, now, ruled = self._plan.mask.within(rerun.payloads[0]["event"] | rerun.results, values)
            return Flip(trace.case, rerun.payloads[0]["id"], question, part, kind, was, now, reasons, ruled)

        try:
            outcome = rerun.run(changed=change.void)
        except InvalidEvent as error:
            yield from (flip(question, EVENT_MODEL, "dead letter", None, [str(error)]) for question in shared)
            return
        for question in shared:
            if not _same(now := outcome.value(question), rerun.answers[question]["value"]):
                part = self._responsible(rerun, change, outcome, question)
                if now is ABSENT:
                    yield flip(question, part, "unknown", None, [outcome.unknown[question]])
                else:
                    yield flip(question, part, "flip", now, outcome.case.answers[question]["reasons"])

    def _responsible(self, rerun: Rerun, change: _Change, outcome: Outcome, question: str) -> str:
        """Every changed part is held to its old result. Then they are let go one by one, from the answer back to
        the event, and the one that brings the new answer is named."""
        steps, tied = self._plan.steps, set(tied_to(self._plan, question))
        needs = {name for one in tied for name in self._plan.needs[one]}
        models = [f"{name}.rule" for name in sorted(outcome.proposed & tied)]
        suspects = [name for name in dict.fromkeys([*models, *change.parts]) if name in needs]
        # What forces an answer comes before a rule that did not run, and would give the same by chance.
        counted = rerun.rested_on(next(one for one in self._plan.questions if one.name == question), outcome.case)
        suspects.sort(key=lambda name: name not in counted)
        # One that lacks an input now is not to blame for that.
        able = (name for name in suspects if not outcome.case.failed.get(name, "").startswith("lacks "))
        pinned = {name: result for name in able if (result := self._old_result(name, rerun, change)) is not ABSENT}
        for name in [None, *list(pinned)]:
            pinned.pop(name or "", None)
            if not pinned or _gives(rerun, change, pinned, question, outcome.value(question)):
                if name:
                    return f"the model of {name.removesuffix('.rule')}" if name in models else steps[name].part.label
                break
        return self._otherwise(rerun, change, outcome, question, suspects)

    def _old_result(self, name: str, rerun: Rerun, change: _Change) -> Any:
        """A check that was not there is as one that passed."""
        kind = self._plan.steps[name].part.kind
        if kind == "constraint":
            return not _had_failed(name, rerun)
        return True if kind == "hard check" and name not in change.old else rerun.results.get(name, ABSENT)

    def _otherwise(self, rerun: Rerun, change: _Change, outcome: Outcome, question: str, suspects: list[str]) -> str:
        """It flips with all those held: by a part that is gone or did not run, or by something that is no part."""
        ran = outcome.case.trace_values.keys() | outcome.case.failed.keys()
        before, after = _guards(change.old, question), _guards(self._parts, question)
        for name in sorted(before - after):
            if _had_failed(name, rerun):
                return f"{change.old[name]['function']} (removed)"
        for name in sorted((after - before) & ran):
            if outcome.case.trace_values.get(name) is not True:
                return self._plan.steps[name].part.label
        if anew := [name for name in suspects if name in ran and name not in rerun.results]:
            return self._plan.steps[anew[0]].part.label
        if question in change.questions:
            return f"the question {question}"
        return EVENT_MODEL if change.event else "something that no fingerprint covers"


def _gives(rerun: Rerun, change: _Change, pinned: dict[str, Any], question: str, answer: Any) -> bool:
    try:
        return _same(rerun.run(None, change.void, pinned).value(question), answer)
    except KeyError:  # new code has failed on old results, and left a held part without the input that it reports
        return False


def _guards(parts: dict[str, Any], question: str) -> set[str]:
    kinds = "hard check", "constraint"
    return {name for name, part in parts.items() if question in part["needed_by"] and part["kind"].endswith(kinds)}


def _had_failed(guard: str, rerun: Rerun) -> bool:
    """A constraint leaves no result, so the reasons tell."""
    return any(was_broken(guard, answer["reasons"]) for answer in rerun.answers.values())


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and bool(one == other)
