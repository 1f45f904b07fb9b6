"""What `Question.learn` declares."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Any

from vouchline.processors.protocols.decider import Decider, in_order, is_decider
from vouchline.processors.risk.gate import Promise
from vouchline.processors.risk.joint import JointPromise, terms_of
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import CatalogError

_DEFAULT_CALLS = 3
_DEFAULT_SECONDS = 30.0


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a question's slow path may spend. A decision gets 3 calls and 30 seconds unless a budget says otherwise.

    Args:
        calls: The most calls to a model.
        cost: The most money, in the unit of the model's prices.
        seconds: The most time.
        per: With a period of a second or more, the limits hold for all decisions in each such period together.
            By default they hold for each decision.

    Raises:
        CatalogError: A limit is no positive number, or `per` is too short.
    """

    calls: int | None = None
    cost: float | None = None
    seconds: float | None = None
    per: timedelta | None = None

    def __post_init__(self) -> None:
        for name, limit in self.limits.items():
            if not (type(limit) in (int, float) and 0 < limit < float("inf")):
                raise CatalogError(f"{name}= of a Budget must be a positive number, not {limit!r}")
        if self.per is not None and not (isinstance(self.per, timedelta) and self.per >= timedelta(seconds=1)):
            raise CatalogError(f"per= of a Budget must be a timedelta of a second or more, not {self.per!r}")

    @property
    def limits(self) -> dict[str, float]:
        """Those of `calls`, `cost` and `seconds` that are set, by name."""
        return {name: getattr(self, name) for name in ("calls", "cost", "seconds") if getattr(self, name) is not None}


@dataclass(frozen=True)
class Learning:
    """The arguments of `Question.learn`, which says what they mean. Raises ValueError if one is out of range."""

    reads: tuple[str, ...]
    promise: Promise | None
    min_confidence: float | None
    per: str | None
    using: Decider
    slow: Decider | None
    budgets: tuple[Budget, ...]
    rounds: int
    audit: float
    adapt: bool
    caution: float
    about: str
    meanings: Mapping[Any, str]

    def __post_init__(self) -> None:
        if not self.reads:
            raise ValueError("reads= must name at least one field or fact")
        if not all(_within(term.limit, 0, 0.5) and term.limit > 0 for term in terms_of(self.promise)):
            raise ValueError("max_error=, max_risk= and the limits of max_missed= are shares over 0 and up to 0.5")
        if not self.promise and not _within(self.min_confidence, 0, 1):
            raise ValueError("min_confidence= is from 0 to 1")
        if self.per and not self.promise:
            raise ValueError("per= needs max_error=, max_risk= or max_missed=")
        if not is_decider(self.using) or (self.slow and not is_decider(self.slow)):
            raise ValueError("using= and slow= take a decider, such as Head() or LLM(...)")
        if not all(isinstance(budget, Budget) for budget in self.budgets):
            raise ValueError("budget= takes Budgets")
        if self.rounds not in range(1, 11):
            raise ValueError("rounds= is from 1 to 10")
        if not _within(self.audit, 0, 1):
            raise ValueError("audit= is a share from 0 to 1")
        if not _within(self.caution, 1, 100):
            raise ValueError("caution= is from 1 to 100")

    @property
    def weight(self) -> str | None:
        """The field or fact by which the promise is weighted."""
        return self.promise.weight if isinstance(self.promise, JointPromise) else None

    @property
    def per_decision(self) -> dict[str, float]:
        """The `calls`, `seconds` and perhaps `cost` that one decision may spend. The lowest stated limit holds.

        A decision that has no limit on cost of its own gets a hundredth of a period's.
        """
        defaults: dict[str, float] = {"calls": _DEFAULT_CALLS, "seconds": _DEFAULT_SECONDS}
        if shares := [budget.cost / 100 for budget in self.budgets if budget.per and budget.cost]:
            defaults["cost"] = min(shares)
        stated: dict[str, float] = {}
        for budget in self.budgets:
            if not budget.per:
                for name, limit in budget.limits.items():
                    stated[name] = min(limit, stated.get(name, limit))
        return defaults | stated

    @property
    def settings(self) -> tuple[Any, ...]:
        """What is hashed into the catalog version, in an order that never changes.

        The deciders are left out. Each proposal names its own, so that replay needs none.
        """
        promise = astuple(self.promise) if self.promise else None
        rounds = self.rounds if self.slow else None
        terms = getattr(self.slow, "terms", ())
        return self.reads, promise, self.min_confidence, self.per, rounds, self.audit, self.adapt, self.caution, *terms


def promise_of(max_error: float | None, max_risk: float | None, min_confidence: float | None) -> Promise | None:
    """The promise that these arguments of `Question.learn` make. Raises ValueError unless exactly one is given."""
    if sum(limit is not None for limit in (max_error, max_risk, min_confidence)) != 1:
        raise ValueError("give one of max_error=, max_risk=, max_missed= or, for no promise, min_confidence=")
    if max_error is not None:
        return Promise("max_error", max_error)
    return None if max_risk is None else Promise("max_risk", max_risk)


def joint_promise_of(
    kind: AnswerType,
    limits: tuple[float | None, float | None, float | None],
    max_missed: Mapping[Any, float] | None,
    weight: str | None,
    max_weight: float | None,
) -> Promise | None:
    """As `promise_of`, whose arguments are the `limits`, with those that are about classes and weights."""
    if max_weight is not None and not (weight and _within(max_weight, 1e-300, 1e300)):
        raise ValueError("max_weight= is a positive number, and needs weight=")
    if max_missed is None and weight is None:
        return promise_of(*limits)
    if weight is not None and not (weight and isinstance(weight, str)):
        raise ValueError("weight= names a field or fact")
    missed = () if max_missed is None else _missed_classes(kind, max_missed)
    first = Promise("max_missed", missed[0][1]) if missed and limits == (None, None, None) else promise_of(*limits)
    if first is None:
        raise ValueError("min_confidence= makes no promise, so it cannot go with max_missed= or weight=")
    return JointPromise(first.kind, first.limit, missed, weight, None if max_weight is None else float(max_weight))


def _missed_classes(kind: AnswerType, max_missed: Mapping[Any, float]) -> tuple[tuple[Any, float], ...]:
    if not (isinstance(max_missed, Mapping) and max_missed):
        raise ValueError("max_missed= takes answers with their limits, such as {True: 0.3}")
    if not (kind.is_one_option or kind.is_free_text):
        raise ValueError(f"max_missed= is for a choice among options, and this is a {kind.name}")
    limits = {kind.admit(answer): limit for answer, limit in max_missed.items()}
    return tuple((answer, limits[answer]) for answer in in_order(limits))


def _within(number: Any, low: float, high: float) -> bool:
    return type(number) in (int, float) and bool(low <= number <= high)
