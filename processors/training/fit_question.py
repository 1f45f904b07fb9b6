"""Fitting one question: train, estimate risks, and certify who answers what."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import (
    SlowRound,
    allowance_of,
)
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.checks.evidence import rejection
from vouchline.processors.checks.proposal_verdicts import verdict_on_proposal
from vouchline.processors.execution.context import Feedback, ReplayContext
from vouchline.processors.learning.question_model import (
    QuestionModel,
    evidence,
    group_of,
    risk_of,
    steadily,
    strangeness,
    task_of,
)
from vouchline.processors.protocols.decider import Spent, train, trains
from vouchline.processors.protocols.proposals import NEAR_TIE, ProposalRecord, concur, is_right, lead, slice_of
from vouchline.processors.risk.bounds import conformal_cut, fewest
from vouchline.processors.risk.logistic import correction
from vouchline.processors.risk.policies import Policy, Trial, Trials, choose, slow_risks
from vouchline.processors.stages.repair import run_slow_rounds
from vouchline.schemas.answers import AnswerType

SHORTLIST = 0.9
"""The chance that a review's short list holds the true answer."""

_AT_ONCE = 8
log = logging.getLogger("vouchline")

Labelled = tuple[Case, Any]


@dataclass
class Tried:
    """A labelled case, under a model that was not trained on it."""

    case: Case
    answer: Any
    record: ProposalRecord
    true_score: float
    slice: str
    forced: bool
    kind: AnswerType
    risk: float = 1.0
    rounds: Sequence[SlowRound] = ()

    def is_right(self, proposal: ProposalRecord) -> bool:
        return is_right(self.kind, proposal, self.answer)

    @property
    def trial(self) -> Trial:
        risk = self.risk if self.slice in ("unsure", "unfamiliar") else math.inf
        wrong = not self.is_right(self.record)
        if not self.rounds or self.rounds[-1].objection or lead(slow := self.rounds[-1].proposal) < NEAR_TIE:
            return Trial(risk, wrong, self.slice)
        return Trial(risk, wrong, self.slice, True, not self.is_right(slow), concur(self.kind, slow, self.record))


class Fitting:
    """The calibration cases play no part in anything but the last step, on which the proofs rest."""

    def __init__(
        self, plan: Plan, question: PlannedQuestion, examples: Sequence[Labelled], held: Sequence[Labelled], seed: int
    ) -> None:
        self._plan, self.question, learning = plan, question, question.learning
        self._task = replace(task_of(question, [answer for _, answer in [*examples, *held]]), memo={})
        self.trains = any(trains(decider) for decider in (learning.using, learning.slow))
        self.training = random.Random(seed).sample(examples, len(examples))
        if not held:
            count = self._calibrating(len(examples))
            held, self.training = self.training[:count], self.training[count:]

        # 1. A draft, trained on most of the training cases, shows on the rest how far its confidence can be trusted.
        count = max(len(self.training) // 5, min(len(self.training) // 3, 300)) if self.trains else len(self.training)
        draft = self._train(self.training[count:])[1]
        self.tuning = self._try(draft, self.training[:count])
        weights = _risk_weights(self.tuning)
        # 2. The model itself, on all of them.
        self.fitted, self.model = self._train(self.training)
        self.calibration = self._try(self.model, held)
        for tried in (*self.tuning, *self.calibration):
            tried.risk = risk_of(tried.record, weights)
        # 3. Who answers, and how long a short list must be.
        self.policies = self._choose(draft) if learning.promise else {}
        sure = learning.promise.limit if learning.promise else 1 - SHORTLIST
        scores = [[t.true_score for t in self.calibration if (t.risk > sure) == unsure] for unsure in (False, True)]
        self.fitted |= {"weights": weights, "sure": sure, "cuts": [conformal_cut(s, SHORTLIST) for s in scores]}
        usual = [-strangeness(tried.record, tried.risk) for tried in self.calibration]
        self.fitted["usual"] = [conformal_cut(usual, share) for share in (0.6, 0.9)]
        self.fitted["policies"] = {
            group: {
                "limit": policy.limit,
                "routes": slow_risks(policy, self.trials(group, self.tuning, self.calibration)),
            }
            for group, policy in self.policies.items()
            if policy
        }

    def _calibrating(self, count: int) -> int:
        promise = self.question.learning.promise
        if not self.trains:
            return 2 * count // 3
        return max(count // 5, min(2 * count // 5, 5 * fewest(promise) if promise else 0))

    def _train(self, examples: Sequence[Labelled]) -> tuple[dict[str, Any], QuestionModel]:
        learning = self.question.learning
        rows, answers = self._rows(examples), [self.question.type.taught(answer) for _, answer in examples]
        fitted: dict[str, Any] = {"options": list(self._task.options)}
        for name, decider in (("using", learning.using), ("slow", learning.slow)):
            fitted[name] = decider and train(decider, self._task, rows, answers)
        return fitted, QuestionModel(self.question, fitted)

    def _rows(self, examples: Sequence[Labelled]) -> list[Any]:
        return [case.trace_values[self.question.rule.name] for case, _ in examples]

    def _try(self, model: QuestionModel, examples: Sequence[Labelled]) -> list[Tried]:
        tried, heard = [], steadily(model.using, self._task, self._rows(examples))
        for (case, answer), (proposal, record) in zip(examples, heard, strict=True):
            verdict, kind = verdict_on_proposal(self.question, record), self.question.type
            stands = verdict.status == "ok" and not rejection(self._plan, self.question, case, verdict.value, record)
            objected = objection(self._plan, self.question, case, verdict.value) if stands else None
            slice = slice_of(record, stands and not objected)
            true_score = proposal.scores.get(answer, -math.inf) if proposal.scores else -math.inf
            forced = objected is not None and objected.status == "forced"
            tried.append(Tried(case, answer, record, true_score, slice, forced, kind))
        return tried

    def _choose(self, draft: QuestionModel) -> dict[str, Policy | None]:
        promise, floor = self.question.learning.promise, 0.0
        assert promise
        if self.question.learning.slow and len(self.calibration) >= fewest(promise):
            floor = promise.limit / 2
            self._ask_slow_path([(draft, t) for t in self.tuning] + [(self.model, t) for t in self.calibration], floor)
        every = [*(case for case, _ in self.training), *(tried.case for tried in self.calibration)]
        groups = sorted({group_of(self.question, case) for case in every})
        return {
            g: choose(promise, self.trials(g, self.tuning), self.trials(g, self.calibration), floor) for g in groups
        }

    def _ask_slow_path(self, cases: list[tuple[QuestionModel, Tried]], floor: float) -> None:
        def ask(model: QuestionModel, tried: Tried) -> None:
            allowance = allowance_of(self.question.learning.per_decision)
            tried.rounds = run_slow_rounds(self._plan, self.question, tried.case, allowance, _Consulting(model))

        cases = [(model, tried) for model, tried in cases if tried.trial.risk > floor and not tried.forced]
        log.info("%s: asking the slow path about %d examples", self.question.name, len(cases))
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            list(pool.map(lambda pair: ask(*pair), cases))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def within(self, group: str, *sets: Sequence[Tried]) -> list[Tried]:
        return [tried for some in sets for tried in some if group_of(self.question, tried.case) == group]

    def trials(self, group: str, *sets: Sequence[Tried]) -> Trials:
        return Trials([tried.trial for tried in self.within(group, *sets)])


class _Consulting(ReplayContext):
    def __init__(self, model: QuestionModel) -> None:
        self._model = model

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        return self._model.consult(case, feedback, allowance)


def _risk_weights(tuning: Sequence[Tried]) -> dict[str, list[float]]:
    """For each source of proposals, a correction to its own confidence."""
    sources = defaultdict(list)
    for tried in tuning:
        if "failure" not in tried.record:
            source, odds, features = evidence(tried.record)
            sources[source].append([not tried.is_right(tried.record), odds, *features])
    tables = {source: np.array(rows) for source, rows in sorted(sources.items())}
    return {source: correction(table[:, 2:], table[:, 0], table[:, 1]) for source, table in tables.items()}
