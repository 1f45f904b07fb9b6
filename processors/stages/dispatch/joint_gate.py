"""The risk gate of a question whose promise has `max_missed` or a weight."""

from typing import Any

from vouchline.processors.cases import reasons
from vouchline.processors.cases.answers import PromiseTerms
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import GateVisit, JointStake
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.execution.context import StageContext
from vouchline.processors.protocols.proposals import is_deferral
from vouchline.processors.risk.gate import Promise
from vouchline.processors.risk.joint import NOT_PASSED, JointPromise, Term, Weighed, size_of, terms_of, weigh
from vouchline.processors.stages.dispatch.risk_gate import GateDecision

_WHILE_STALE = 0.5  # of each cut
_LIKE_EXAMPLES = "on inputs like the calibration set"


def visit_gate(question: PlannedQuestion, case: Case, context: StageContext, renames: Renames) -> GateVisit:
    """Take a proposal to its question's risk gate. Returns all that was read from the context."""
    if isinstance(question.learning.promise, JointPromise) and "limit" in case.model_runs[question.name].proposal:
        return JointGateDecision(question, case, context, renames).decide()
    return GateDecision(question, case, context).decide()


class JointGateDecision(GateDecision):
    """Also holds each answer to the cut that the fit certified for every term."""

    def __init__(self, question: PlannedQuestion, case: Case, context: StageContext, renames: Renames) -> None:
        super().__init__(question, case, context)
        self._renames = renames
        self._all_terms = terms_of(self._promise)
        # A what-if may bring the stored proposal of another promise, which certifies no term of this one.
        self._cuts = {term.name: self._s1.get("cuts", {}).get(term.name, -1.0) for term in self._all_terms}
        self._max_weight = self._s1.get("max_weight", 1.0)
        self._field = field = self._all_terms[0].weight
        weighed = weigh(case.facts.get(field), self._max_weight) if field else Weighed(1.0, True)
        self._weight, self._may_answer = weighed

    def decide(self) -> GateVisit:
        visit = super().decide()
        passed = self._run.stake
        first_term, question = self._renames.first_term, self._question.name
        watched = {str(first_term(question, term)): term for term in self._all_terms if not term.is_plain}
        self._run.joint = JointStake(
            weight=float(f"{self._weight:.3g}"),
            audit=1.0 if self._order.get("stopped") else self._learning.audit,
            used={
                name: round(self._used(term, passed.value), 6) if passed else NOT_PASSED
                for name, term in watched.items()
            },
        )
        return visit

    def _judge_system_1(self) -> None:
        if self._may_answer or not self._field:
            super()._judge_system_1()
        else:
            size = size_of(self._case.facts.get(self._field))
            self._reasons.append(reasons.WeightOutOfRange(self._field, None if size is None else self._max_weight))
            self._leave_open()

    def _exposure(self, term: Term) -> float:
        return term.exposure(self._s1["value"], self._s1["scores"], self._s1["risk"], self._weight)

    def _over_limit(self) -> reasons.Reason | None:
        for term in self._all_terms:
            if self._exposure(term) > (cut := self._cuts[term.name]):
                if term.is_plain:
                    return reasons.RiskOverCalibratedLimit(self._s1["risk"], cut)
                return reasons.OverCut(str(term))
        return None

    def _used(self, term: Term, value: Any) -> float:
        """How much of the term's cut an answer takes. One of the slow path takes all, unless it cannot be a miss."""
        if self._run.rounds and not is_deferral(self._run.proposal):
            return 0.0 if term.kind == "max_missed" and value == term.answer else 1.0
        exposure = self._exposure(term)
        return exposure / self._cuts[term.name] if exposure else 0.0

    def _why_held(self, promise: Promise, risk: float, value: Any) -> reasons.Reason | None:
        if held := super()._why_held(promise, risk, value):
            return held
        for term in self._all_terms:
            if term.is_plain:
                continue
            if self._used(term, value) > self._order.get("cuts", {}).get(term.name, 1):
                return reasons.OverLabelledCut(str(term))
            if self._order.get("stale") and self._used(term, value) > _WHILE_STALE:
                return reasons.OverStaleCut(str(term))
        return None

    def _why_answered(self, promise: Promise, risk: float) -> reasons.Reason:
        return reasons.RiskWithinTerms(risk, list(map(str, self._all_terms)))

    def _terms(self, promise: Promise, risk: float) -> PromiseTerms:
        """`kind` and `limit` are the first term's. `proved` and `measured` name every term."""
        proved, measured = [], []
        is_narrowed = self._gate or self._order.get("threshold") or self._order.get("cuts") or self._order.get("stale")
        for term in self._all_terms:
            share = "true share missed" if term.kind == "max_missed" else "true error"
            # Holding answers back cannot add to a share of all cases, or of a class. It can to a share of the answers.
            if not self._s1["taught"] and not (term.kind == "max_error" and is_narrowed):
                proved.append(f"{term}: {share}, {_LIKE_EXAMPLES}")
                measured += [f"{term}: {share}, after a shift"] if self._gate else []
                continue
            if self._gate and term.kind != "max_missed":
                proved.append(f"{term}: predicted risk")
            else:
                proved.append(f"{term}: {share} of the model as it was fitted, before labels changed it")
            measured.append(f"{term}: {share}")
        return PromiseTerms(
            kind=f"weighted {promise.kind}" if self._field else promise.kind,
            limit=promise.limit,
            risk=round(risk, 6),
            proved="; ".join(proved),
            measured="; ".join(measured) or None,
        )
