"""Deciding who answers a learned question: System 1, the slow path or a person.

It reads only the case's records and the stored state of the risk gate, so it needs no model.
"""

from copy import copy
from typing import Any

from vouchline.processors.cases import reasons
from vouchline.processors.cases.answers import PromiseTerms
from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.cases.model_runs import (
    AcceptedAnswer,
    Answerer,
    CalibrationOrder,
    GateArrival,
    GateVisit,
    Referral,
    ReviewDetails,
    SlowRound,
    Stake,
    spent_on,
)
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.checks.proposal_verdicts import verdict_on_proposal
from vouchline.processors.execution.context import StageContext
from vouchline.processors.learning.deferral import assessed
from vouchline.processors.learning.question_model import group_of
from vouchline.processors.protocols.proposals import (
    NEAR_TIE,
    ProposalRecord,
    Route,
    concur,
    is_deferral,
    lead,
    slice_of,
)
from vouchline.processors.risk.gate import Promise, RiskGate, case_risk
from vouchline.processors.stages.dispatch.briefing import candidates_of

_LIKE_EXAMPLES = "true error, on inputs like the calibration set"
_NO_ORDER = CalibrationOrder(version="", stopped=False, threshold=None, stale=False)


class GateDecision:
    """One visit of one question to its risk gate: with System 1's proposal, or back from the slow path."""

    def __init__(self, question: PlannedQuestion, case: Case, context: StageContext) -> None:
        self._question = question
        self._case = case
        self._context = context
        self._learning = question.learning
        self._promise = question.learning.promise
        self._run = case.model_runs[question.name]
        self._s1 = self._run.proposal
        self._verdict = case.verdicts[question.name]
        # System 1 has no part in an answer that a solver or a remote model finds, so its reasons are left out.
        has_no_part = question.type.is_solved or is_deferral(self._s1)
        self._reasons: reasons.Reasons = [] if has_no_part else list(self._verdict.reasons)
        self._gate: RiskGate | None = None
        self._unfamiliar = 0.0
        self._weight = 1.0
        self._visit: GateVisit = {}

    def decide(self) -> GateVisit:
        """Update the case's verdict and model run. Returns all that was read from the context, for the trace."""
        promise = self._promise if "limit" in self._s1 else None  # the promise applies if the fit certified it
        if promise:
            self._read_state(promise)
        if self._case.referred and self._run.referral:
            self._judge_slow_path(self._run.referral, self._run.rounds or [])
        else:
            if self._gate:
                self._observe(self._gate)
            if promise:
                self._run.arrival = GateArrival(group_of(self._question, self._case), self._unfamiliar)
            if self._verdict.status != "forced":
                self._judge_system_1()
        if self._gate:
            self._context.save_gate_state(self._question, self._case, self._gate.state)
        return self._visit

    def _read_state(self, promise: Promise) -> None:
        if order := self._context.calibration(self._question, self._case):
            self._visit["calibration"] = order
            self._run.calibration = order["version"]
        if self._learning.adapt:
            self._gate = RiskGate(promise, self._context.gate(self._question, self._case), self._weight)
            self._visit["state"] = self._gate.state

    @property
    def _is_for_theme(self) -> bool:
        """Whether the engine is trying this question again by itself. That may be dropped, so it spends nothing."""
        return bool(self._case.course and self._case.course.is_for_theme(self._question.name))

    def _observe(self, gate: RiskGate) -> None:
        """Estimate the chance that the input is unfamiliar: from the recent inputs if they have a say."""
        by_ring = self._context.meet_ring(self._question, self._case, gate.share)
        if theme := self._context.theme(self._question, self._case):
            self._visit["theme"] = self._run.theme = theme
        # A case that comes again has been counted. For an order under `max_risk`, stored traces count it once more.
        revises = self._case.course.revises if self._case.course else None
        is_again = revises and self._question.name in revises.get("proposed", ())
        if self._is_for_theme or (is_again and self._promise and self._promise.kind != "max_risk"):
            gate = copy(gate)
        self._unfamiliar = gate.observe(self._s1.get("novelty"))
        self._run.sighting = None
        if by_ring is not None:
            self._unfamiliar = self._visit["unfamiliar"] = by_ring

    def _judge_system_1(self) -> None:
        """Accept System 1's proposal, or leave the question open and refer it to the slow path if that can help."""
        s1 = self._s1
        if is_deferral(s1):
            self._leave_open()
            self._refer([0.0, 0.0])
            return
        slice = slice_of(s1, self._verdict.status == "ok")
        route: Route | None = s1.get("routes", {}).get(slice) if self._promise else [0.0, 0.0]
        if slice == "near tie":
            self._reasons.append(reasons.NearTie())
        if self._promise and "unfit" in s1:
            # An untrained model gives this reason itself, and a decider that wraps one may add words of its own.
            if s1["unfit"] not in str(self._verdict.reasons[0]):
                self._reasons.append(reasons.NotCalibrated(s1["unfit"]))
        elif slice in ("unsure", "unfamiliar"):
            if self._promise and (over := self._over_limit()):
                self._reasons.append(over)
            elif self._try_to_answer(s1, "s1", s1.get("risk", 0.0)):
                return
            elif route and self._promise:
                route = [route[0], None]  # the certified answer is System 1's, so the slow path can only confirm it
        self._leave_open()
        if route and self._learning.slow and not self._is_for_theme:
            self._refer(route)

    def _over_limit(self) -> reasons.Reason | None:
        """Why the fit has not certified System 1 for this case, if it has not."""
        risk, limit = self._s1["risk"], self._s1["limit"]
        return reasons.RiskOverCalibratedLimit(risk, limit) if risk > limit else None

    def _refer(self, route: Route) -> None:
        lowest_risk = self._adjusted(min(risk for risk in route if risk is not None))
        if self._gate and self._promise and lowest_risk > self._promise.ceiling:
            return  # no answer that the slow path could give would pass the gate
        if grant := self._context.grant(self._question):
            self._visit["grant"] = grant
            self._run.referral = Referral(grant, route, self._unfamiliar)
        else:
            self._reasons.append(reasons.BudgetSpent())

    def _judge_slow_path(self, referral: Referral, rounds: list[SlowRound]) -> None:
        """Accept the slow path's last proposal, or leave the question open."""
        if rounds:  # a case that was given up may have spent all that it was granted
            self._context.refund(self._question, referral.grant, spent_on(rounds))
        self._unfamiliar = referral.unfamiliar
        self._reasons += [reasons.SlowPathFailed(*one.objection) for one in rounds if one.objection]
        if not rounds:
            self._reasons.append(reasons.SlowPathNotRun())
        elif not rounds[-1].objection:
            slow = rounds[-1].proposal
            self._reasons += verdict_on_proposal(self._question, slow).reasons
            if_agreeing, if_differing = referral.route
            risk = if_agreeing if concur(self._question.type, slow, self._s1) else if_differing
            if lead(slow) < NEAR_TIE:
                self._reasons.append(reasons.NearTie())
            elif is_deferral(self._s1):
                if self._try_in_place_of_system_1(slow):
                    return
            elif risk is None:
                self._reasons.append(reasons.SlowPathDisagrees())
            elif self._try_to_answer(slow, "s2", risk):
                return
        self._leave_open()

    def _try_in_place_of_system_1(self, slow: ProposalRecord) -> bool:
        """As `_try_to_answer`, for the proposal of a remote model that was calibrated as System 1 is."""
        proposal = self._s1 = assessed(slow, self._s1)
        if self._promise and "unfit" in proposal:
            self._reasons.append(reasons.NotCalibrated(proposal["unfit"]))
        elif self._promise and (over := self._over_limit()):
            self._reasons.append(over)
        elif self._learning.min_confidence and proposal["confidence"] is None:
            self._reasons.append(reasons.NoConfidence())
        else:
            return self._try_to_answer(proposal, "s2", proposal.get("risk", 0.0))
        return False

    def _adjusted(self, error: float) -> float:
        """A risk that holds for familiar inputs, raised by the chance that this input is unfamiliar."""
        return case_risk(error, self._unfamiliar, self._learning.caution)

    def _try_to_answer(self, proposal: ProposalRecord, by: Answerer, error: float) -> bool:
        """Returns whether the proposal settles the question. `error` is its risk on a familiar input.

        It does if it becomes the answer, or if it passes the gate and a calibration order holds it for a person.
        """
        value = self._question.type.admit(proposal["value"])
        promise = self._promise
        if promise is None:
            required = self._learning.min_confidence or 0
            if (proposal["confidence"] or 0) < required:
                self._reasons.append(reasons.ConfidenceTooLow(proposal["confidence"], required))
                return False
            self._accept(value, {"by": by, "confidence": proposal["confidence"]})
            return True

        risk = self._adjusted(error)
        if self._gate and not self._gate.admit(risk):
            self._reasons.append(reasons.RiskOverGate(risk, self._gate.threshold, unfamiliar=risk > 2 * error))
            return False
        held_because = self._why_held(promise, risk, value)
        self._run.stake = Stake(value, round(risk, 6), held=held_because is not None, sampled=self._is_sampled())
        if held_because:
            self._reasons.append(held_because)
            self._leave_open()
        else:
            self._reasons.append(self._why_answered(promise, risk))
            confidence = round((1 - self._unfamiliar) * (1 - error), 6)
            self._accept(value, {"by": by, "confidence": confidence, "promise": self._terms(promise, risk)})
        return True

    @property
    def _order(self) -> CalibrationOrder:
        return self._visit.get("calibration", _NO_ORDER)

    def _why_answered(self, promise: Promise, risk: float) -> reasons.Reason:
        return reasons.RiskWithinPromise(risk, promise.kind, promise.limit)

    def _why_held(self, promise: Promise, risk: float, value: Any) -> reasons.Reason | None:
        """Why the calibration order holds back an answer that the gate has passed, if it does."""
        order = self._order
        if order.get("stopped"):
            return reasons.PromiseBroken()
        threshold = order.get("threshold") or 1
        if risk > threshold:
            return reasons.RiskOverLabelledLimit(risk, threshold)
        if order.get("stale") and risk > promise.target:
            return reasons.RiskOverStaleLimit(risk, promise.target)
        return None

    def _is_sampled(self) -> bool:
        """Whether a label on this answer belongs to a random sample. With no audits, or once stopped, all do."""
        audit = self._learning.audit
        return bool(self._order.get("stopped")) or not audit or self._s1["draw"] < audit

    def _terms(self, promise: Promise, risk: float) -> PromiseTerms:
        """Which part of the promise is proved for this answer, and which is only measured."""
        if not self._gate and not (self._order.get("threshold") or self._order.get("stale")):
            proved, measured = _LIKE_EXAMPLES, None
        elif promise.kind == "max_risk" and not self._s1["taught"]:
            proved, measured = _LIKE_EXAMPLES, "true error, after a shift"  # holding answers back cannot add to it
        else:
            proved, measured = "predicted risk", "true error"
        return PromiseTerms(
            kind=promise.kind, limit=promise.limit, risk=round(risk, 6), proved=proved, measured=measured
        )

    def _accept(self, value: Any, answer: AcceptedAnswer) -> None:
        self._case.verdicts[self._question.name] = Verdict("ok", value, self._reasons)
        self._run.answer = answer
        self._run.review = None
        if self._s1["draw"] < self._learning.audit:
            self._run.review = self._review() | {"audit": self._learning.audit}

    def _leave_open(self) -> None:
        self._case.verdicts[self._question.name] = Verdict("abstain", None, self._reasons, self._verdict.allowed)
        self._run.review = self._review()

    def _review(self) -> ReviewDetails:
        return {"candidates": candidates_of(self._question.type, self._run), "shortlist": self._s1.get("shortlist")}
