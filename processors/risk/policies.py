"""Chooses who answers which cases: the fast model (System 1), the slow path, or a person.

A policy is a risk limit up to which System 1 answers, and a route for each slice of the cases that it hands over.
Candidates are ordered on one set of cases and tested on another (Pareto testing, arXiv:2210.07913).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from vouchline.processors.risk.bounds import Flags, calibration_cases_needed, certified
from vouchline.processors.risk.gate import Promise

Mode = Literal["person", "agreement", "slow"]
"""Who answers a slice: a person, the slow path only where it agrees with System 1, or the slow path always."""

MODES: tuple[Mode, ...] = ("person", "agreement", "slow")
CALL_COST = 0.05  # what one call of the slow path is taken to cost, where an answered case is worth 1


class Trial(NamedTuple):
    """How System 1 and the slow path did on one labelled case."""

    risk: float
    """System 1's predicted risk. It is infinite if System 1 may not answer at any limit."""
    wrong: bool
    slice: str
    """The kind of case that it is once System 1 hands it over."""
    slow_answered: bool = False
    slow_wrong: bool = False
    agreed: bool = False
    """Whether the slow path gave System 1's answer."""


class Policy(NamedTuple):
    """Who answers which cases."""

    limit: float
    """System 1 answers the cases up to this risk."""
    routes: dict[str, Mode]
    """By slice, who answers the others. A slice that is left out goes to a person."""
    cuts: Mapping[str, float] = MappingProxyType({})
    """Under a joint promise, by term, the highest exposure at which System 1 answers."""


class _Candidate(NamedTuple):
    """A policy, with how it did on the tuning cases."""

    doubt: float
    """How likely it looks to break the promise. Only the order matters."""
    worth: float
    """The cases that it answers, less the cost of its calls."""
    policy: Policy


class _Tally(NamedTuple):
    """What one answerer adds to a policy on the tuning cases."""

    answered: float
    wrong: float
    calls: float


class Trials:
    """Many trials, as one array for each field."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.risk = np.array([trial.risk for trial in trials])
        self.slice = np.array([trial.slice for trial in trials], str)
        flags = np.array([(t.wrong, t.slow_answered, t.slow_wrong, t.agreed) for t in trials], bool).reshape(-1, 4)
        self.wrong, self.slow_answered, self.slow_wrong, self.agreed = flags.T

    def handed_over(self, limit: float, slice: str) -> Flags:
        """The cases of a slice that System 1 hands over at this limit."""
        flags: Flags = (self.risk > limit) & (self.slice == slice)
        return flags

    def taken(self, limit: float, slice: str, mode: Mode) -> Flags:
        """The slice's cases that the slow path answers in this mode."""
        accepted = {"person": False, "agreement": self.agreed, "slow": True}[mode]
        flags: Flags = self.handed_over(limit, slice) & self.slow_answered & accepted
        return flags

    def outcome(self, policy: Policy) -> tuple[Flags, Flags]:
        """The cases that are answered, and those that are answered wrongly."""
        alone, slow = self.risk <= policy.limit, np.zeros(len(self.risk), bool)
        for slice, mode in policy.routes.items():
            slow |= self.taken(policy.limit, slice, mode)
        return alone | slow, (alone & self.wrong) | (slow & self.slow_wrong)


def choose(promise: Promise, tuning: Trials, calibration: Trials, floor: float) -> Policy | None:
    """Choose the most useful policy that keeps the promise, or None if none can be certified.

    The policies are ordered on `tuning` and tested on `calibration`. The slow path was tried only on cases with
    a risk over `floor`, so a policy with a lower limit cannot route to it.
    """
    # Keep the Pareto front: from the safest on, each policy must be worth more than all before it.
    ordered = []
    best_worth = 0.0
    for candidate in sorted(_candidates(promise, tuning, floor), key=lambda one: (one.doubt, -one.worth)):
        if candidate.worth > best_worth:
            ordered.append(candidate.policy)
            best_worth = candidate.worth
    if promise.kind == "max_risk":
        ordered = _without_detours(ordered, tuning, promise.limit * len(tuning.risk))
    else:
        # Testing stops at the first failure, and a policy that answers too few cases fails even with no mistake.
        least_share = calibration_cases_needed(promise) / max(len(calibration.risk), 1)
        ordered = [policy for policy in ordered if tuning.outcome(policy)[0].mean() >= least_share] or ordered[-1:]
    count = certified(promise, map(calibration.outcome, ordered))
    return ordered[count - 1] if count else None


def _without_detours(ordered: list[Policy], tuning: Trials, allowed_mistakes: float) -> list[Policy]:
    """Drop the early policies that make mistakes which the likely choice avoids.

    Under `max_risk` a policy is charged with the mistakes of all before it. The likely choice is the last policy
    that stays under `allowed_mistakes` by a margin.
    """
    wrong = [tuning.outcome(policy)[1] for policy in ordered]
    safe_mistakes = allowed_mistakes - math.sqrt(allowed_mistakes)
    likely = max((index for index, flags in enumerate(wrong) if flags.sum() <= safe_mistakes), default=0)
    return [
        policy for index, policy in enumerate(ordered) if index >= likely or not (wrong[index] & ~wrong[likely]).any()
    ]


def _candidates(promise: Promise, tuning: Trials, floor: float) -> Iterator[_Candidate]:
    """Every combination of a limit and routes that answers at least one tuning case."""
    slices = sorted(set(tuning.slice[tuning.slow_answered].tolist()))
    for limit in _limits(tuning, floor):
        fast = _fast_tally(tuning, limit)
        routed = slices if limit >= floor else []
        tallies = {(name, mode): _slow_tally(tuning, limit, name, mode) for name in routed for mode in MODES}
        for modes in product(MODES, repeat=len(routed)):
            routes: dict[str, Mode] = {name: mode for name, mode in zip(routed, modes, strict=True) if mode != "person"}
            answered, wrong, calls = sum((tallies[route] for route in routes.items()), np.array(fast))
            if answered:
                excess = (wrong - promise.limit * answered) / math.sqrt(answered)
                doubt = excess if promise.kind == "max_error" else wrong
                yield _Candidate(doubt, answered - CALL_COST * calls, Policy(limit, routes))


def _limits(tuning: Trials, floor: float) -> list[float]:
    """The limits worth trying: `floor`, and the midpoints between the percentiles of the tuning risks.

    Midpoints, because the risks of the calibration cases fall near those of the tuning cases, on either side.
    """
    finite = tuning.risk[np.isfinite(tuning.risk)]
    if not len(finite):
        return [floor]
    steps = np.unique([*np.quantile(finite, np.linspace(0, 1, 101), method="lower"), 1.0])
    return sorted({floor, *((steps[:-1] + steps[1:]) / 2).round(6).tolist()})


def _fast_tally(tuning: Trials, limit: float) -> _Tally:
    answered = tuning.risk <= limit
    # The mean of the mistakes seen and those predicted, so that a few cases with no mistake do not look perfect.
    wrong = (tuning.wrong[answered].sum() + tuning.risk[answered].sum()) / 2
    return _Tally(float(answered.sum()), wrong, 0.0)


def _slow_tally(tuning: Trials, limit: float, slice: str, mode: Mode) -> _Tally:
    taken = tuning.taken(limit, slice, mode)
    wrong = tuning.slow_wrong[taken].sum() + 0.5  # half a mistake more, so that a small slice does not look perfect
    return _Tally(float(taken.sum()), wrong, float(tuning.handed_over(limit, slice).sum()))


def slow_risks(policy: Policy, trials: Trials) -> dict[str, list[float | None]]:
    """For each routed slice, the slow path's error rate where it agrees with System 1, and where it differs.

    The second is None if the policy does not accept an answer that differs.
    """
    risks = {}
    for slice, mode in policy.routes.items():
        taken = trials.taken(policy.limit, slice, mode)
        agreeing, differing = (
            round(float((trials.slow_wrong[cases].sum() + 0.5) / (cases.sum() + 1)), 6)
            for cases in (taken & trials.agreed, taken & ~trials.agreed)
        )
        risks[slice] = [agreeing, differing if mode == "slow" else None]
    return risks
