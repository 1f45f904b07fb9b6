"""The world around a case that is being decided: the models, and the state of gates and budgets."""

import threading
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import (
    CalibrationOrder,
    Grant,
    QuotaOutcome,
    grant_of,
)
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.execution.context import Claim, Feedback
from vouchline.processors.learning.question_model import group_of
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.processors.quoting.extractor_chain import Chain
from vouchline.processors.risk.gate import Promise
from vouchline.processors.stages.dispatch.quota_allocation import allot
from vouchline.processors.state.store import NEVER, KeyValueStore, state_key
from vouchline.schemas.values import dump, millis, now, parse

MAX_WAIT = timedelta(minutes=10)
"""How long a case may queue for the slow path before a person gets it."""

_MS = timedelta(milliseconds=1)


class LiveContext:
    def __init__(self, models: ModelRegistry, state: KeyValueStore, horizon: int = 0) -> None:
        """`horizon` is for how many milliseconds a limit's count is kept after its window has ended."""
        self._horizon = horizon
        self.models, self._state, self.lock = models, state, threading.Lock()

    def chain(self, extraction: Extraction) -> Chain:
        return self.models.chains[extraction.name]

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        return self.models.of[question.name].propose(cases)

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        referral = case.model_runs[question.name].referral
        if not feedback and referral and now() - referral.grant["at"] > MAX_WAIT // _MS:
            return {"value": None, "by": "", "failure": ["unavailable", f"the case has queued for over {MAX_WAIT}"]}
        return self.models.of[question.name].consult(case, feedback, allowance)

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        state: list[float] | None = parse(self._state.get(_key_of("gate", question, case)) or b"null")
        return state

    def save_gate_state(self, question: PlannedQuestion, case: Case, state: list[float]) -> None:
        self._state.put(_key_of("gate", question, case), dump(state), NEVER)

    def apply_calibration(self, calibration: dict[str, Any]) -> None:
        """Take in a calibration record, unless it is one that was sent again after a later one."""
        promise = Promise(calibration["kind"], calibration["limit"])
        key = _key("calibration", calibration["question"], promise, calibration["group"])
        if _rank(calibration) > _rank(parse(self._state.get(key) or b'{"version":"0"}')):
            order = {"version": calibration["version"], "stopped": calibration["state"] == "stopped"}
            threshold = calibration["threshold"] and float(calibration["threshold"])
            expires = millis(datetime.fromisoformat(calibration["expires"]))
            self._state.put(key, dump(order | {"threshold": threshold, "expires": expires}), NEVER)

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        stored = parse(self._state.get(_key_of("calibration", question, case)) or b"null")
        if not stored:
            return None
        stale = stored["expires"] < now()
        return {
            "version": stored["version"],
            "stopped": stored["stopped"],
            "threshold": stored["threshold"],
            "stale": stale,
        }

    def grant(self, question: PlannedQuestion) -> Grant | None:
        """All that the case may spend is booked at once, so that cases in flight cannot overdraw a period."""
        limits, at = question.learning.per_decision, now()
        for key, _, allowed in _periods(question, at):
            booked = parse(self._state.get(key) or b"{}")
            limits |= {name: min(limits[name], limit - booked.get(name, 0)) for name, limit in allowed.items()}
        if limits["calls"] < 1 or min(limits.values()) <= 1e-9:
            return None
        self._book(question, at, limits)
        return grant_of(limits, at)

    def refund(self, question: PlannedQuestion, grant: Grant, spent: Spent) -> None:
        granted: dict[str, Any] = dict(grant)
        at = granted.pop("at")
        self._book(question, at, {name: getattr(spent, name) - amount for name, amount in granted.items()})

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        patient = any(quota.wait for quota in question.quotas)
        return allot(self._state, claims, self._horizon, 5 if patient else 0.1)

    def _book(self, question: PlannedQuestion, at: int, amounts: dict[str, float]) -> None:
        for key, expires in {key: expires for key, expires, _ in _periods(question, at)}.items():
            booked = parse(self._state.get(key) or b"{}")
            self._state.put(key, dump({name: booked.get(name, 0) + amounts[name] for name in amounts}), expires)


def _key_of(table: str, question: PlannedQuestion, case: Case) -> bytes:
    return _key(table, question.name, question.learning.promise, group_of(question, case))


def _key(table: str, question: str, promise: Promise | None, group: str) -> bytes:
    return state_key(table, question, dump(promise).decode(), group)


def _rank(calibration: dict[str, Any]) -> list[int]:
    return [int(part) for part in calibration["version"].split(".")]


def _periods(question: PlannedQuestion, at: int) -> Iterator[tuple[bytes, int, dict[str, float]]]:
    """The ledger of each period that holds `at`, with when it expires and its limits."""
    for budget in question.learning.budgets:
        if budget.per:
            span = budget.per // _MS
            yield state_key("budget", question.name, str(span), str(at // span)), (at // span + 2) * span, budget.limits
