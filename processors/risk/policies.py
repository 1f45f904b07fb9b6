"""Choosing who answers what: System 1's limit, and a route for each slice that it hands over.

Candidates are ordered on one set of cases and tested on another (Pareto testing, arXiv:2210.07913).
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from vouchline.processors.risk.bounds import Flags, certified, fewest
from vouchline.processors.risk.gate import Promise

Mode = Literal["person", "agreement", "slow"]
_MODES: tuple[Mode, ...] = ("person", "agreement", "slow")
_CALL = 0.05  # of an answer: what asking the slow path is taken to cost


class Trial(NamedTuple):
    """How one labelled case went."""

    risk: float
    """Infinite where System 1 may not answer whatever its limit."""
    wrong: bool
    slice: str
    slow_answered: bool = False
    slow_wrong: bool = False
    agreed: bool = False


class Policy(NamedTuple):
    limit: float
    routes: dict[str, Mode]
    """A slice that is left out goes to a person."""


class Trials:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self.risk = np.array([trial.risk for trial in trials])
        self.slice = np.array([trial.slice for trial in trials], str)
        flags = np.array([(t.wrong, t.slow_answered, t.slow_wrong, t.agreed) for t in trials], bool).reshape(-1, 4)
        self.wrong, self.slow_answered, self.slow_wrong, self.agreed = flags.T

    def handed(self, limit: float, slice: str) -> Flags:
        flags: Flags = (self.risk > limit) & (self.slice == slice)
        return flags

    def taken(self, limit: float, slice: str, mode: Mode) -> Flags:
        """The slice's cases that the slow path answers in this mode."""
        accepted = {"person": False, "agreement": self.agreed, "slow": True}[mode]
        flags: Flags = self.handed(limit, slice) & self.slow_answered & accepted
        return flags

    def outcome(self, policy: Policy) -> tuple[Flags, Flags]:
        """The cases that are answered, and those that are answered wrongly."""
        alone, slow = self.risk <= policy.limit, np.zeros(len(self.risk), bool)
        for slice, mode in policy.routes.items():
            slow |= self.taken(policy.limit, slice, mode)
        return alone | slow, (alone & self.wrong) | (slow & self.slow_wrong)


def choose(promise: Promise, tuning: Trials, calibration: Trials, floor: float) -> Policy | None:
    """The widest policy that `calibration` certifies. The slow path was tried only at risks over `floor`."""
    ordered, best = [], 0.0
    for _, loss, policy in sorted(_candidates(promise, tuning, floor), key=lambda candidate: candidate[:2]):
        if -loss > best:
            ordered.append(policy)
            best = -loss
    if promise.kind == "max_risk":
        ordered = _without_detours(ordered, tuning, promise.limit * len(tuning.risk))
    else:
        # The tests stop at the first that fails, and one that answers too few cases would fail with no mistake.
        enough = fewest(promise) / max(len(calibration.risk), 1)
        ordered = [policy for policy in ordered if tuning.outcome(policy)[0].mean() >= enough] or ordered[-1:]
    count = certified(promise, map(calibration.outcome, ordered))
    return ordered[count - 1] if count else None


def _without_detours(ordered: list[Policy], tuning: Trials, room: float) -> list[Policy]:
    """Under `max_risk` a policy is charged with the mistakes of all before it. So those are dropped that come before
    the last one with `room` to spare, and make mistakes that it avoids."""
    wrong = [tuning.outcome(policy)[1] for policy in ordered]
    aim = max((index for index, flags in enumerate(wrong) if flags.sum() <= room - math.sqrt(room)), default=0)
    return [policy for index, policy in enumerate(ordered) if index >= aim or not (wrong[index] & ~wrong[aim]).any()]


def _candidates(promise: Promise, tuning: Trials, floor: float) -> Iterator[tuple[float, float, Policy]]:
    """Each with how doubtful it looks, and its worth negated."""
    finite = tuning.risk[np.isfinite(tuning.risk)]
    # Halfway to the next risk, since the model that is calibrated puts its cases only near those of the tuning.
    steps = np.unique([*np.quantile(finite, np.linspace(0, 1, 101), method="lower"), 1.0]) if len(finite) else finite
    slices = sorted(set(tuning.slice[tuning.slow_answered].tolist()))
    for limit in sorted({floor, *((steps[:-1] + steps[1:]) / 2).round(6).tolist()}):
        alone = tuning.risk <= limit
        # Half seen and half predicted, so that a few cases with no mistake do not look perfect.
        own = np.array([alone.sum(), (tuning.wrong[alone].sum() + tuning.risk[alone].sum()) / 2, 0])
        routed = slices if limit >= floor else []
        tallies = {(name, mode): _tally(tuning, limit, name, mode) for name in routed for mode in _MODES}
        for modes in product(_MODES, repeat=len(routed)):
            routes: dict[str, Mode] = {name: mode for name, mode in zip(routed, modes, strict=True) if mode != "person"}
            answered, wrong, calls = sum((tallies[route] for route in routes.items()), own)
            if answered:
                excess = (wrong - promise.limit * answered) / math.sqrt(answered)
                doubt = excess if promise.kind == "max_error" else wrong
                yield doubt, _CALL * calls - answered, Policy(limit, routes)


def _tally(tuning: Trials, limit: float, slice: str, mode: Mode) -> list[float]:
    taken = tuning.taken(limit, slice, mode)
    return [float(taken.sum()), tuning.slow_wrong[taken].sum() + 0.5, float(tuning.handed(limit, slice).sum())]


def slow_risks(policy: Policy, trials: Trials) -> dict[str, list[float | None]]:
    """For each routed slice, the slow path's error where it agrees with System 1 and where it differs.
    None is an answer that is not taken."""
    risks = {}
    for slice, mode in policy.routes.items():
        taken = trials.taken(policy.limit, slice, mode)
        agreeing, differing = (
            round(float((trials.slow_wrong[cases].sum() + 0.5) / (cases.sum() + 1)), 6)
            for cases in (taken & trials.agreed, taken & ~trials.agreed)
        )
        risks[slice] = [agreeing, differing if mode == "slow" else None]
    return risks
