"""What can be promised, given how many cases people can review."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vouchline.processors.risk.gate import Promise
from vouchline.processors.risk.joint import JointPromise, Term, terms_of
from vouchline.processors.training.class_errors import ignored_classes
from vouchline.processors.training.fit_question import Fitting
from vouchline.processors.training.report import through_gate
from vouchline.schemas.errors import VouchlineError

_LIMITS = (0.001, 0.002, 0.005, *(step / 100 for step in range(1, 10)), *(step / 40 for step in range(4, 21)))
_PERIODS = {"minute": 60_000, "hour": 3_600_000, "day": 86_400_000, "week": 604_800_000}
_CAPACITY = re.compile(rf"(\d*\.?\d+) *(?:(%)|(?:/|per |an? ) *({'|'.join(_PERIODS)}))?")
_MOST_SUGGESTED = 3


class Capacity(NamedTuple):
    """A share of the cases or, with a `period`, a number of them."""

    amount: float
    period: str | None = None

    def share(self, times: Sequence[int] | None) -> float:
        """`times` are those of the examples, if events have any. Raises VouchlineError if they give no rate."""
        if self.period is None:
            return self.amount
        if not times or max(times) == min(times):
            raise VouchlineError(
                f"a capacity per {self.period} needs examples with their times; give a share, such as 2%"
            )
        periods = (max(times) - min(times)) / _PERIODS[self.period]
        return min(self.amount * periods / len(times), 1.0)


def read_capacity(given: float | str) -> Capacity:
    """Raises VouchlineError unless it is such as `0.02`, `2%` or `200/day`."""
    text = f"{given:.12f}" if isinstance(given, float) else str(given).strip().lower()
    if match := _CAPACITY.fullmatch(text):
        amount = float(match[1]) / (100 if match[2] else 1)
        if amount and (match[3] or amount <= 1):
            return Capacity(amount, match[3])
    raise VouchlineError(
        f"the capacity is a share of the cases, such as 0.02 or 2%, or a rate, such as 200/day; not {given!r}"
    )


def within_capacity(fit: Fitting, capacity: float) -> Iterator[str]:
    """The load of the declared promise, and the lowest limit of each kind that people could keep up with.

    Only the cases that reach the model count.
    """
    learning = fit.question.learning
    if fit.question.type.is_solved or not fit.calibration:
        return
    audit = learning.audit
    yield f"People can review {_percent(capacity)} of the cases."
    if learning.promise:
        load = _load(fit, learning.promise, audit)
        verdict = "within" if load <= capacity else "over"
        yield f"  As declared they get {_percent(load)}, audits included, which is {verdict} that."
    if audit >= capacity:
        audit = float(f"{capacity / 4:.1g}")
        yield f"  audit={learning.audit:g} alone would fill it, so what follows is with audit={audit:g}."
    terms = _terms_to_try(fit)
    for term in terms:
        if best := _lowest(fit, term, audit, capacity):
            yield f"  {best} can be promised, which gives them {_percent(_load(fit, _promise_with(fit, best), audit))}."
        else:
            yield f"  No {term.name} up to {_LIMITS[-1]:g} can be promised within it."
    if len(terms) > 1 and learning.promise:
        yield "  Each of those is with the other limits as declared."


def _terms_to_try(fit: Fitting) -> list[Term]:
    """The declared terms, and one for each class that is ignored."""
    learning = fit.question.learning
    ignored = [one.answer for group in fit.policies or [""] for one in ignored_classes(fit, group)]
    suggested = [Term("max_missed", 0.5, answer, learning.weight) for answer in dict.fromkeys(ignored)]
    return [*(terms_of(learning.promise) or [Term("max_error", 0.5)]), *suggested[:_MOST_SUGGESTED]]


def _promise_with(fit: Fitting, term: Term) -> Promise:
    """The question's promise, with this term added or put in the place of its like."""
    declared = fit.question.learning.promise or Promise(term.kind, term.limit)
    if term.kind != "max_missed":
        return replace(declared, limit=term.limit)
    joint = declared if isinstance(declared, JointPromise) else JointPromise(declared.kind, declared.limit)
    return replace(joint, missed=tuple((dict(joint.missed) | {term.answer: term.limit}).items()))


def _lowest(fit: Fitting, term: Term, audit: float, capacity: float) -> Term | None:
    """The term with its lowest limit that fits. A looser limit leaves fewer cases to people, but for chance."""

    def fits(limit: float) -> bool:
        load = _load(fit, _promise_with(fit, term._replace(limit=limit)), audit)
        return load <= capacity and load < 1

    place = bisect_left(_LIMITS, True, key=fits)
    return term._replace(limit=_LIMITS[place]) if place < len(_LIMITS) else None


def _load(fit: Fitting, promise: Promise, audit: float) -> float:
    """The share of the calibration cases that would go to a person under a promise, audits included."""
    answered = 0
    for group in fit.policies or [""]:
        if policy := fit.choose(promise, group):
            trials = fit.trials_under(promise, policy, fit.within(group, fit.calibration))
            alone = int((trials.risk <= policy.limit).sum())
            passed = through_gate(fit, promise, group, policy) if fit.question.learning.adapt else alone
            answered += int(trials.outcome(policy)[0].sum()) - alone + passed
    forced = sum(tried.forced for tried in fit.calibration)
    return max(1 - ((1 - audit) * answered + forced) / len(fit.calibration), 0)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
