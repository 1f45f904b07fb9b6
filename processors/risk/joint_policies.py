"""Chooses who answers which cases under a joint promise.

System 1 answers a case only if its exposure is within a cut for every term. As in `policies`, the candidates are
ordered on one set of cases and tested on another. A policy passes only if every term does, so all the terms hold
together with the confidence of one test.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from vouchline.processors.risk.bounds import DELTA, Flags
from vouchline.processors.risk.joint import Term
from vouchline.processors.risk.logistic import Floats
from vouchline.processors.risk.policies import CALL_COST, MODES, Mode, Policy, Trial, Trials

_LEVELS = 150  # the most sets of cuts that are tried
_LARGEST_BET = 0.95

Cuts = Mapping[str, float]
"""By the name of a term."""


class Stakes(NamedTuple):
    """What one labelled case means to the terms, in their order."""

    weights: Sequence[float]
    """It is 0 for a term that is not about the case."""
    exposures: Sequence[float]


class JointTrials(Trials):
    """Trials with each term's weights and exposures."""

    def __init__(self, terms: Sequence[Term], trials: Sequence[Trial], stakes: Sequence[Stakes]) -> None:
        super().__init__(trials)
        table = np.array(stakes, float).reshape(len(stakes), 2, len(terms))
        self.weights = {term.name: table[:, 0, place] for place, term in enumerate(terms)}
        self.exposures = {term.name: table[:, 1, place] for place, term in enumerate(terms)}

    def within(self, cuts: Cuts) -> "JointTrials":
        """These trials, with System 1 kept from the cases that are over a cut."""
        trials = copy(self)
        for name, cut in cuts.items():
            trials.risk = np.where(self.exposures[name] > cut, math.inf, trials.risk)
        return trials

    def counted(self, term: Term, answered: Flags) -> Floats:
        """Each case's weight in the total of which the term limits a share."""
        weights = self.weights[term.name]
        return weights * answered if term.kind == "max_error" else weights


def choose_jointly(terms: Sequence[Term], tuning: JointTrials, calibration: JointTrials, floors: Cuts) -> Policy | None:
    """Choose the most useful policy that keeps all the terms, or None if none can be certified.

    The slow path was tried only on cases that are over one of the `floors`, so a policy with a lower cut cannot use it.
    """
    ordered = []
    best_worth = 0.0
    for _, worth, policy in sorted(_candidates(terms, tuning, floors), key=lambda one: (one[0], -one[1])):
        if worth > best_worth:
            ordered.append(policy)
            best_worth = worth
    scale = len(calibration.risk) / max(len(tuning.risk), 1)

    def is_certified(policy: Policy) -> bool:
        expected, _ = tuning.within(policy.cuts).outcome(policy)
        answered, wrong = calibration.within(policy.cuts).outcome(policy)
        return all(
            is_proved(
                term, calibration.counted(term, answered), wrong, scale * (tuning.counted(term, expected) ** 2).sum()
            )
            for term in terms
        )

    return next(reversed(list(takewhile(is_certified, ordered))), None)


def is_proved(term: Term, weights: Floats, wrong: Flags, expected_squares: float) -> bool:
    """Whether these cases show that the term holds. If it does not, they do so with a chance of at most `DELTA`.

    `expected_squares` is a guess at the sum of the squared weights, from other cases. It sets the size of the bet.
    """
    if not weights.any():
        return False
    if not term.weight:
        return bool(bdtr(int(weights @ wrong), int(weights.sum()), term.limit) <= DELTA)
    variance = max(term.limit * (1 - term.limit) * expected_squares, 1e-9)
    bet = min(math.sqrt(-2 * math.log(DELTA) / variance), _LARGEST_BET / (1 - term.limit))
    return bool(np.log1p(bet * weights * (term.limit - wrong)).sum() >= -math.log(DELTA))  # see `betting`


def floors_of(terms: Sequence[Term], tuning: JointTrials) -> dict[str, float]:
    """For each term, the cut at which System 1 alone would use half of what it allows."""
    floors = {}
    for term in terms:
        cuts, wrong, total, _ = _curve(term, tuning)
        floors[term.name] = float(cuts[wrong <= term.limit / 2 * total].max(initial=0.0))
    return floors


def _curve(term: Term, tuning: JointTrials) -> tuple[Floats, Floats, Floats, Floats]:
    """The cuts worth trying for one term alone. For each: the mistakes, the total, and its sum of squares."""
    may_answer = np.isfinite(tuning.risk)
    order = np.argsort(tuning.exposures[term.name][may_answer])
    exposures, weights, wrong = (
        column[may_answer][order] for column in (tuning.exposures[term.name], tuning.weights[term.name], tuning.wrong)
    )
    # The mean of the mistakes seen and those predicted, as in `policies`.
    mistakes = np.cumsum([0.0, *((weights * wrong + exposures) / 2)])
    # The mistakes on a rare class lie in the last percentile of cases, so the cuts are also spread over the mistakes.
    shares = np.linspace(0, 1, 101)
    places = np.concatenate([shares * len(exposures), np.searchsorted(mistakes[1:], shares * mistakes[-1])]).astype(int)
    steps = np.unique([0.0, *exposures[places[places < len(exposures)]], 1.0])
    after = np.append(exposures, 1.0)[np.searchsorted(exposures, steps, side="right")]
    cuts = np.unique([float(f"{cut:.4g}") for cut in (0.0, *(steps + after) / 2)])
    counts = np.searchsorted(exposures, cuts, side="right")
    if term.kind == "max_error":
        return cuts, mistakes[counts], np.cumsum([0.0, *weights])[counts], np.cumsum([0.0, *weights**2])[counts]
    every = tuning.weights[term.name]
    return cuts, mistakes[counts], np.full(len(cuts), every.sum()), np.full(len(cuts), (every**2).sum())


def _doubt(term: Term, wrong: Floats, total: Floats, squares: Floats) -> Floats:
    """By how many standard deviations the mistakes are over the limit. With no case to go by, 0."""
    deviation = np.sqrt(term.limit * (1 - term.limit) * squares)
    doubt: Floats = (wrong - term.limit * total) / np.where(deviation > 0, deviation, 1.0)
    return doubt


def _balanced_cuts(terms: Sequence[Term], tuning: JointTrials) -> Iterator[dict[str, float]]:
    """For each level of doubt, every term's highest cut within it."""
    curves = {}
    for term in terms:
        cuts, *counts = _curve(term, tuning)
        curves[term.name] = cuts, _doubt(term, *counts)
    lowest = max(doubts.min() for _, doubts in curves.values())
    levels = np.unique(np.concatenate([doubts[doubts >= lowest] for _, doubts in curves.values()]))
    for level in levels[np.unique(np.linspace(0, len(levels) - 1, _LEVELS).astype(int))]:
        balanced = {name: float(cuts[doubts <= level].max()) for name, (cuts, doubts) in curves.items()}
        first, *others = terms
        if others and first.kind != "max_missed":  # the cases that the classes' cuts hold back leave it more room
            cuts, *counts = _curve(first, tuning.within({term.name: balanced[term.name] for term in others}))
            balanced[first.name] = float(cuts[_doubt(first, *counts) <= level].max(initial=balanced[first.name]))
        yield balanced


def _candidates(terms: Sequence[Term], tuning: JointTrials, floors: Cuts) -> Iterator[tuple[float, float, Policy]]:
    """Each policy that answers a tuning case, after its doubt and its worth."""
    slices = sorted(set(tuning.slice[tuning.slow_answered].tolist()))
    balanced = list(_balanced_cuts(terms, tuning))
    raised = (
        [{name: max(cut, floors.get(name, 0)) for name, cut in cuts.items()} for cuts in balanced] if slices else []
    )
    for cuts in {tuple(cuts.values()): cuts for cuts in (*balanced, *raised)}.values():
        trials = tuning.within(cuts)
        alone = np.isfinite(trials.risk)
        fast = _tally(terms, trials, alone, None)
        routed = slices if all(cut >= floors.get(name, 0) for name, cut in cuts.items()) else []
        tallies = {
            (name, mode): _tally(terms, trials, trials.taken(1.0, name, mode), trials.handed_over(1.0, name))
            for name in routed
            for mode in MODES[1:]
        }
        totals = [(trials.weights[term.name].sum(), (trials.weights[term.name] ** 2).sum()) for term in terms]
        for modes in product(MODES, repeat=len(routed)):
            routes: dict[str, Mode] = {name: mode for name, mode in zip(routed, modes, strict=True) if mode != "person"}
            tally = sum((tallies[route] for route in routes.items()), fast)
            doubts = [
                _doubt(term, wrong, *(counted if term.kind == "max_error" else total))
                for term, (_, wrong, *counted), total in zip(terms, tally, totals, strict=True)
            ]
            yield float(max(doubts)), tally[0, 0], Policy(1.0, routes, cuts)


def _tally(terms: Sequence[Term], trials: JointTrials, answered: Flags, asked: Flags | None) -> Floats:
    """For each term, what one answerer adds: its worth, its mistakes, and the sum of its weights and of their squares.

    `asked` are the cases that the slow path is asked about, or None for System 1.
    """
    rows = []
    for term in terms:
        every = trials.weights[term.name]
        weights = every[answered]
        if asked is None:
            worth = float(answered.sum())
            wrong = (weights @ trials.wrong[answered] + trials.exposures[term.name][answered].sum()) / 2
        else:
            worth = answered.sum() - CALL_COST * asked.sum()
            half_a_mistake = every.sum() / max(np.count_nonzero(every), 1) / 2
            wrong = weights @ trials.slow_wrong[answered] + half_a_mistake
        rows.append((worth, wrong, weights.sum(), weights @ weights))
    return np.array(rows)
