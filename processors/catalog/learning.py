"""What `Question.learn` declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from vouchline.processors.protocols.decider import Decider, is_decider, is_remote
from vouchline.processors.risk.gate import Promise
from vouchline.schemas.errors import CatalogError

_CALLS, _SECONDS = 3, 30.0


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What the slow path may spend on one decision or, with `per`, on all in each such period."""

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
        return {name: getattr(self, name) for name in ("calls", "cost", "seconds") if getattr(self, name) is not None}


@dataclass(frozen=True)
class Learning:
    reads: tuple[str, ...]
    promise: Promise | None
    min_confidence: float | None
    per: str | None
    using: Decider
    slow: Decider | None
    budgets: Sequence[Budget]
    rounds: int
    audit: float
    adapt: bool
    caution: float
    about: str
    meanings: Mapping[Any, str]

    def __post_init__(self) -> None:
        deciders = self.using, self.slow or self.using
        rules = {
            "reads= must name at least one field or fact": self.reads,
            "max_error= and max_risk= are shares over 0 and up to 0.5": not self.promise
            or (_within(self.promise.limit, 0, 0.5) and self.promise.limit > 0),
            "min_confidence= is from 0 to 1": self.promise or _within(self.min_confidence, 0, 1),
            "per= needs max_error= or max_risk=": self.promise or not self.per,
            "using= and slow= take a decider, such as Head() or LLM(...)": all(map(is_decider, deciders)),
            "using= waits on a service, which would hold up every event; make it slow=": not is_remote(self.using),
            "budget= takes Budgets": all(isinstance(budget, Budget) for budget in self.budgets),
            "rounds= is from 1 to 10": self.rounds in range(1, 11),
            "audit= is a share from 0 to 1": _within(self.audit, 0, 1),
            "caution= is from 1 to 100": _within(self.caution, 1, 100),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(broken[0])

    @property
    def per_decision(self) -> dict[str, float]:
        """A period's money is handed out in hundredths unless a decision has a limit of its own."""
        limits: dict[str, float] = {"calls": _CALLS, "seconds": _SECONDS}
        if costs := [budget.cost / 100 for budget in self.budgets if budget.per and budget.cost]:
            limits["cost"] = min(costs)
        stated = [limit for budget in self.budgets if not budget.per for limit in budget.limits.items()]
        return limits | dict(sorted(stated, reverse=True))  # of two with one name, the lower comes last

    @property
    def settings(self) -> tuple[Any, ...]:
        """What dispatch goes by. The deciders are named by each proposal instead, so that replay needs none."""
        promise = self.promise and (self.promise.kind, self.promise.limit)
        slow = self.rounds if self.slow else None
        terms = getattr(self.slow, "terms", ())
        return self.reads, promise, self.min_confidence, self.per, slow, self.audit, self.adapt, self.caution, *terms


def _within(number: Any, low: float, high: float) -> bool:
    return type(number) in (int, float) and bool(low <= number <= high)
