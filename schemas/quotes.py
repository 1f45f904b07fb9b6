"""Answers and facts that point into a text, and the other answers that are more than an option."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

from vouchline.schemas.stable_names import stable_name

_Value = TypeVar("_Value")
Span = tuple[int, int]
"""A start and an end, in Unicode characters, as Python counts them."""


class NotStated(StrEnum):
    """In a union with a question's type, that the text does not say. Unlike an abstention, it is an answer."""

    NOT_STATED = "not stated"


NOT_STATED = NotStated.NOT_STATED


@stable_name("Quote", by_value=True)
class Quote(BaseModel, Generic[_Value]):
    """`text` must be the source's characters from `start` to `end`. `Quote[Decimal]` has them parsed as `value`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str
    start: int
    end: int
    value: _Value | None = None
    confidence: float | None = None
    of: str | None = None
    """The field or fact that it quotes. Vouchline fills it in."""

    @classmethod
    def at(cls, source: str, start: int, end: int, confidence: float | None = None) -> Self:
        return cls(text=source[start:end], start=start, end=end, confidence=confidence)

    @classmethod
    def matched(cls, match: re.Match[str]) -> Self:
        """The first group that took part in a match, or else the whole."""
        group = next((number for number, text in enumerate(match.groups(), 1) if text is not None), 0)
        return cls.at(match.string, *match.span(group))


@stable_name("Cited", by_value=True)
@dataclass(frozen=True, init=False)
class Cited:
    """What a rule returns to give its answer with evidence."""

    value: Any
    quotes: tuple[Quote[Any], ...]

    def __init__(self, value: Any, *quotes: Quote[Any]) -> None:
        if not all(isinstance(quote, Quote) for quote in quotes):
            raise TypeError("Cited takes an answer, and then Quotes")
        self.__dict__.update(value=value, quotes=quotes)


@stable_name("Estimate", by_value=True)
class Estimate(BaseModel):
    """A number, and an interval that should hold the true one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: FiniteFloat
    low: FiniteFloat
    high: FiniteFloat

    @model_validator(mode="after")
    @stable_name("Estimate._ordered")
    def _ordered(self) -> Self:
        if not self.low <= self.value <= self.high:
            raise ValueError("the value must lie from low to high")
        return self


@stable_name("Top", by_value=True)
@dataclass(frozen=True)
class Top:
    """Marks a list of options as a ranking, the best first: `Annotated[list[Team], Top(3)]`."""

    most: int
