"""Who answers a learned question. It goes by the case's records and the gate's state, and needs no model."""

from typing import Any

from vouchline.processors.cases.answers import PromiseTerms
from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.cases.model_runs import (
    AcceptedAnswer,
    Answerer,
    CalibrationOrder,
    Candidate,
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
from vouchline.processors.learning.question_model import group_of
from vouchline.processors.protocols.proposals import NEAR_TIE, ProposalRecord, Route, concur, lead, slice_of
from vouchline.processors.risk.gate import Gate, cautious

_TIE = "the best two options are a near tie"
_LIKE_EXAMPLES = "true error, on inputs like the calibration set"
_NO_ORDER = CalibrationOrder(version="", stopped=False, threshold=None, stale=False)


class GateDecision:
    """One question of one case at the gate: with System 1's proposal, or back from the slow path."""

    def __init__(self, question: PlannedQuestion, case: Case, context: StageContext) -> None:
        self._question, self._learning, self._case, self._context = question, question.learning, case, context
        self._run, self._verdict = case.model_runs[question.name], case.verdicts[question.name]
        self._s1, self._reasons = self._run.proposal, list(self._verdict.reasons)
        if question.type.is_solved:
            self._reasons = []  # System 1 had no part in it
        self._promise = self._learning.promise
        self._gate: Gate | None = None
        self._unfamiliar = 0.0
        self._read: GateVisit = {}

    def decide(self) -> GateVisit:
        """Returns all that it read from around the case, for the trace."""
        promised = self._promise and "limit" in self._s1
        if promised and (order := self._context.calibration(self._question, self._case)):
            self._read["calibration"], self._run.calibration = order, order["version"]
        if promised and self._promise and self._learning.adapt:
            self._gate = Gate(self._promise, self._context.gate(self._question, self._case))
            self._read["state"] = self._gate.state
        if self._case.referred and self._run.referral:
            self._hear_slow_path(self._run.referral, self._run.rounds or [])
        else:
            self._unfamiliar = self._gate.meet(self._s1.get("novelty")) if self._gate else 0.0
            if promised:
                self._run.arrival = GateArrival(group_of(self._question, self._case), self._unfamiliar)
            if self._verdict.status != "forced":
                self._hear_system_1()
        if self._gate:
            self._context.save_gate_state(self._question, self._case, self._gate.state)
        return self._read

    def _hear_system_1(self) -> None:
        s1, slice = self._s1, slice_of(self._s1, self._verdict.status == "ok")
        route: Route | None = s1.get("routes", {}).get(slice) if self._promise else [0.0, 0.0]
        if slice == "near tie":
            self._reasons.append(_TIE)
        if self._promise and "unfit" in s1:
            self._reasons += [] if s1["unfit"] in self._reasons[0] else [s1["unfit"]]
        elif slice in ("unsure", "unfamiliar"):
            if self._promise and s1["risk"] > s1["limit"]:
                self._reasons.append(f"its risk {s1['risk']:.2g} is over the calibrated limit {s1['limit']:.2g}")
            elif self._answer(s1, "s1", s1.get("risk", 0.0)):
                return
            elif route and self._promise:
                route = [route[0], None]  # the certified answer is System 1's, so the slow path can only confirm it
        self._leave_open()
        if route and self._learning.slow:
            self._refer(route)

    def _refer(self, route: Route) -> None:
        least = cautious(min(risk for risk in route if risk is not None), self._unfamiliar, self._learning.caution)
        if self._gate and self._promise and least > self._promise.ceiling:
            return  # no answer that it could give would pass the gate
        if grant := self._context.grant(self._question):
            self._read["grant"] = grant
            self._run.referral = Referral(grant, route, self._unfamiliar)
        else:
            self._reasons.append("the slow path has spent its budget for this period")

    def _hear_slow_path(self, referral: Referral, rounds: list[SlowRound]) -> None:
        self._context.refund(self._question, referral.grant, spent_on(rounds))
        self._unfamiliar = referral.unfamiliar
        self._reasons += ["the slow path failed ({}): {}".format(*r.objection) for r in rounds if r.objection]
        if not rounds:
            self._reasons.append("the slow path could not take it up")
        elif not rounds[-1].objection:
            slow = rounds[-1].proposal
            self._reasons += verdict_on_proposal(self._question, slow).reasons
            risk = referral.route[not concur(self._question.type, slow, self._s1)]
            if lead(slow) < NEAR_TIE:
                self._reasons.append(_TIE)
            elif risk is None:
                self._reasons.append("the slow path answers such a case only where it agrees with System 1")
            elif self._answer(slow, "s2", risk):
                return
        self._leave_open()

    def _answer(self, proposal: ProposalRecord, by: Answerer, error: float) -> bool:
        """Whether the promise has room for a proposal, which settles it. `error` is its risk on a familiar input."""
        answer: AcceptedAnswer = {"by": by, "confidence": proposal["confidence"]}
        value = self._question.type.admit(proposal["value"])
        if self._promise:
            risk = cautious(error, self._unfamiliar, self._learning.caution)
            if self._gate and not self._gate.admit(risk):
                strange = ", as it may be of a class that was never seen," * (risk > 2 * error)
                self._reasons.append(f"its risk {risk:.2g}{strange} is over the gate's {self._gate.threshold:.2g}")
                return False
            if self._hold(value, risk):
                return True
            self._reasons.append(f"its risk {risk:.2g} fits {self._promise.kind} {self._promise.limit:g}")
            answer |= {"confidence": round((1 - self._unfamiliar) * (1 - error), 6), "promise": self._terms(risk)}
        elif (proposal["confidence"] or 0) < (least := self._learning.min_confidence or 0):
            sure = "unknown" if proposal["confidence"] is None else f"{proposal['confidence']:.2g}"
            self._reasons.append(f"its confidence is {sure}, and {least:g} is required")
            return False
        self._run.answer = answer
        self._run.review = None
        self._case.verdicts[self._question.name] = Verdict("ok", value, self._reasons)
        if self._s1["draw"] < self._learning.audit:
            self._run.review = self._review() | {"audit": self._learning.audit}
        return True

    def _hold(self, value: Any, risk: float) -> bool:
        """Whether the slow loop holds back an answer that the gate has passed. Its label is evidence either way."""
        assert self._promise
        order, audit = self._read.get("calibration", _NO_ORDER), self._learning.audit
        if order.get("stopped"):
            why, audit = "labels have shown the promise broken, so nothing is answered alone", 1.0
        elif risk > (order.get("threshold") or 1):
            why = f"its risk {risk:.2g} is over the {order['threshold']:.2g} that the labels support"
        elif order.get("stale") and risk > self._promise.target:
            why = f"its risk {risk:.2g} is over {self._promise.target:.2g}, the most while the calibration is stale"
        else:
            why = ""
        drawn = self._s1["draw"] < audit
        self._run.stake = Stake(value, round(risk, 6), held=bool(why), sampled=drawn or not audit)
        if why:
            self._reasons.append(why)
            self._leave_open()
        return bool(why)

    def _terms(self, risk: float) -> PromiseTerms:
        """What the promise rests on, for this answer."""
        assert self._promise
        order = self._read.get("calibration", _NO_ORDER)
        if not self._gate and not (order.get("threshold") or order.get("stale")):
            proved, measured = _LIKE_EXAMPLES, None
        elif self._promise.kind == "max_risk" and not self._s1["taught"]:
            proved, measured = _LIKE_EXAMPLES, "true error, after a shift"  # holding answers back cannot add to it
        else:
            proved, measured = "predicted risk", "true error"
        return PromiseTerms(
            kind=self._promise.kind, limit=self._promise.limit, risk=round(risk, 6), proved=proved, measured=measured
        )

    def _leave_open(self) -> None:
        self._case.verdicts[self._question.name] = Verdict("abstain", None, self._reasons, self._verdict.allowed)
        self._run.review = self._review()

    def _review(self) -> ReviewDetails:
        heard: list[tuple[Answerer, ProposalRecord]] = [("s1", self._s1)]
        if self._run.rounds:
            heard.append(("s2", self._run.rounds[-1].proposal))
        candidates: list[Candidate] = [
            {"by": by, "value": proposal["value"], "confidence": proposal["confidence"]}
            for by, proposal in heard
            if "failure" not in proposal
        ]
        return {"candidates": candidates, "shortlist": self._s1.get("shortlist")}
