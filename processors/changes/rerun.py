"""One stored case under the present catalog and model. What was recorded stands in for the world."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vouchline.processors.audit.payloads import results_in
from vouchline.processors.audit.replay import reopen
from vouchline.processors.audit.verify import last_run, read_chain
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import (
    Grant,
    QuotaOutcome,
    grant_of,
)
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.context import NO_RECORD, Claim, Feedback, ReplayContext
from vouchline.processors.execution.executor import UNRECORDED
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.schemas.chain import Trace

ABSENT: Any = object()


class Outcome(NamedTuple):
    case: Case
    unknown: dict[str, str]
    """By question, why the trace cannot tell what its answer would be."""
    proposed: set[str]
    """The questions whose model was asked anew."""

    def value(self, question: str) -> Any:
        return ABSENT if question in self.unknown else self.case.answers[question]["value"]


class Rerun:
    """The trace must be intact, and have reached dispatch."""

    def __init__(self, pipeline: Pipeline, models: ModelRegistry, trace: Trace) -> None:
        self.pipeline, self.models, self.case = pipeline, models, trace.case
        self.entries = last_run(read_chain(trace))
        self.payloads = [entry.values() for entry in self.entries]
        self.results = results_in(self.payloads)[0]
        """What each part gave when the case was decided."""
        revisions = [payload["answers"] for payload in self.payloads if "answers" in payload]
        self.answers, self.last_answers = revisions[0], revisions[-1]

    def run(self, event: bytes | None = None, changed: Collection[str] = (), pinned: Mapping[str, Any] = {}) -> Outcome:
        """`changed` names the fields in which `event` differs, and the parts and questions whose records are void.
        The `pinned` parts are not run, but give these results. Raises InvalidEvent."""
        plan, case = self.pipeline.plan, reopen(self.pipeline, self.case, self.entries, event)
        for name, result in pinned.items():
            if plan.steps[name].part.kind != "model":
                with suppress(ValueError):  # its type has changed
                    case.facts[name], case.trace_values[name] = plan.steps[name].returns.restore(result), result
        context = WhatIfContext(self, {*changed} - pinned.keys(), pinned)
        self.pipeline.finish(case, context)
        for name in sorted(plan.recorded & {*case.trace_values, *case.failed} - pinned.keys()):
            if case.failed.get(name, "").endswith(UNRECORDED):
                why = "not recorded"
            elif name in changed:
                why = "recorded by other code"
            elif context.reads_anew(plan.steps[name].reads, case):
                why = "recorded for other inputs"
            else:
                continue
            resting = (question.name for question in plan.questions if name in self.rested_on(question, case))
            context.unknown |= dict.fromkeys(resting, f"it needs {name}, which was {why}")
        return Outcome(case, context.unknown, context.proposed)

    def rested_on(self, question: PlannedQuestion, case: Case) -> Collection[str]:
        """Where a hard check did not pass, nothing but the checks counted."""
        plan = self.pipeline.plan
        if all_pass(question, case):
            return plan.needs[question.name]
        return plan.dependencies(name for name in question.check_parts if name in case.failed or name in case.facts)


class WhatIfContext(ReplayContext):
    def __init__(self, rerun: Rerun, changed: Collection[str], pinned: Collection[str]) -> None:
        super().__init__(rerun.payloads)
        self._rerun, self._changed, self._pinned = rerun, changed, pinned
        self.unknown, self.proposed = dict[str, str](), set[str]()

    def reads_anew(self, names: Sequence[str], case: Case) -> bool:
        old = self._rerun.results
        return any(
            name in self._changed or case.trace_values.get(name, ABSENT) != old.get(name, ABSENT) for name in names
        )

    def _has_another_row(self, question: PlannedQuestion, case: Case) -> bool:
        return question.rule.name in self._changed or self.reads_anew(question.rule.reads, case)

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        """The stored proposal is better where it still applies, as it had the lessons of its day."""
        models, stored = self._rerun.models, self._all("models", question)[:1]
        same_model = stored and (question.rule.name in self._pinned or self._is_of_this_model(question, stored[0]))
        if same_model and not self._has_another_row(question, cases[0]):
            return stored
        if models.version is None and question.learning.promise:
            self.unknown[question.name] = "it needs the fitted model, which is not here"
            return super().propose(question, cases)
        self.proposed.add(question.name)
        return models.of[question.name].propose(cases)

    def _is_of_this_model(self, question: PlannedQuestion, proposal: ProposalRecord) -> bool:
        version, model = self._rerun.models.version, self._rerun.models.of[question.name]
        if "fit" in proposal:
            return version is None or (version == proposal["fit"] and not model.unfit)
        if not model.unfit or question.name in self._changed:
            return False
        return bool(question.learning.promise) or proposal["by"] == model.using.fingerprint

    def grant(self, question: PlannedQuestion) -> Grant | None:
        spent = any(
            "has spent its budget" in why for why in self._rerun.answers.get(question.name, {}).get("reasons", ())
        )
        return super().grant(question) or (None if spent else grant_of(question.learning.per_decision, at=0))

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        record = super().ask_slow_model(question, case, feedback, allowance)
        unasked = record is NO_RECORD and (feedback or not super().grant(question))
        if unasked or self._has_another_row(question, case):
            self.unknown[question.name] = "it would go to the slow path"
            return NO_RECORD
        return record

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        """A claim that was never made is taken as granted."""
        return [*self._all("limits", question), QuotaOutcome(full=[], among=0)][: len(claims)]
