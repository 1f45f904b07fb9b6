"""What `Question.limit` declares."""

from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Any

MAX_WAIT = timedelta(minutes=1)


@dataclass(frozen=True, eq=False)
class Quota:
    answer: Any
    to: int | str
    per: tuple[str, ...]
    within: timedelta | None
    otherwise: Any
    wait: timedelta
    uses: str | None
    worth: str | None
    because: str = ""

    def __post_init__(self) -> None:
        for holds, rule in (
            (isinstance(self.to, str) or (type(self.to) is int and self.to >= 0), "to= is a whole number or a fact"),
            (
                self.within is None or (isinstance(self.within, timedelta) and self.within >= timedelta(seconds=1)),
                "within= is a timedelta of a second or more",
            ),
            (
                isinstance(self.wait, timedelta) and timedelta(0) <= self.wait <= MAX_WAIT,
                "wait= is a timedelta of up to a minute",
            ),
            (
                all(isinstance(name, str) for name in (*self.per, self.uses or "", self.worth or "")),
                "per=, uses= and worth= name facts",
            ),
            (self.otherwise != self.answer, "otherwise= must be another answer"),
        ):
            if not holds:
                raise ValueError(rule)

    @property
    def settings(self) -> tuple[Any, ...]:
        return astuple(self)[: None if self.because else -1]

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for name in (*self.per, self.to, self.uses, self.worth) if isinstance(name, str))
