"""The kinds of answer that a question's type can declare."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import ValidationError

from vouchline.schemas.solutions import Solution
from vouchline.schemas.values import clip

_Options = TypeVar("_Options")
_ORDERED = "vouchline.ordered"

Scale = Annotated[_Options, _ORDERED]
"""Marks options as ordered, lowest first: `Scale[Literal["low", "medium", "high"]]`."""

_MANY = (list, set, frozenset)


@dataclass(frozen=True)
class AnswerType:
    name: Literal["choice", "yes/no", "scale", "labels", "text", "solution"]
    options: tuple[Any, ...] = ()
    """As they are on the wire, in declared order. Text has none."""
    enum: type[Enum] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, hint: Any) -> "AnswerType":
        """Raises ValueError for a type that declares no answer."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            inner = cls.of(arguments[0])
            ordered = _ORDERED in arguments[1:] and inner.name == "choice"
            return cls("scale", inner.options, inner.enum) if ordered else inner
        if hint is Solution:
            return cls("solution")
        if hint is bool:
            return cls("yes/no", (False, True))
        if hint is str:
            return cls("text")
        if origin in _MANY and arguments:
            inner = cls.of(arguments[0])
            if inner.name in ("choice", "scale"):
                return cls("labels", inner.options, inner.enum)
        elif origin is Literal:
            kind, *others = {type(option) for option in arguments}
            return cls("choice", _wire_options(arguments), kind if issubclass(kind, Enum) and not others else None)
        elif isinstance(hint, type) and issubclass(hint, Enum):
            return cls("scale" if issubclass(hint, IntEnum) else "choice", _wire_options(tuple(hint)), hint)
        raise ValueError("use a Literal, an Enum, bool, str, Scale[...], or a list of a Literal or Enum")

    def admit(self, value: Any) -> Any:
        """`value` as it goes on the wire. Raises ValueError if it is no answer of this type."""
        if self.name == "solution":
            try:
                return Solution.model_validate(value).model_dump(mode="json")
            except ValidationError as error:
                raise ValueError(f"it is no solution: {error.errors()[0]['msg']}") from None
        if self.name != "labels":
            return self._option(value)
        if not isinstance(value, (*_MANY, tuple)):
            raise ValueError(f"{clip(repr(value))} is not a list of labels")
        chosen = {self._option(item) for item in value}
        return [option for option in self.options if option in chosen]

    def read(self, given: Any) -> Any:
        """`admit`, but also for an answer as a spreadsheet holds it: `"3"`, `"TRUE"`, or 1 for yes."""
        try:
            return self.admit(given)
        except ValueError:
            spelt = {str(option).lower(): option for option in self.options if type(option) is not str}
            if self.name == "yes/no":
                spelt |= {"yes": True, "1": True, "no": False, "0": False}
            if self.name == "text" and type(given) is int:
                return str(given)
            if self.name != "labels" and type(given) is int and str(given) in self.options:
                return str(given)
            if self.name != "labels" and type(given) in (str, int) and str(given).lower() in spelt:
                return spelt[str(given).lower()]
            raise

    def _option(self, value: Any) -> Any:
        if isinstance(value, Enum):
            value = value.value
        if self.name == "text":
            if isinstance(value, str):
                return str(value)
            raise ValueError(f"{clip(repr(value))} is not text")
        for option in self.options:
            if type(option) is type(value) and option == value:  # True == 1, yet is another answer
                return option
        raise ValueError(f"{clip(repr(value))} is not one of {clip(', '.join(map(repr, self.options)))}")

    def typed(self, value: Any) -> Any:
        """A wire value as the app declared it. An option that the app has since dropped stays as it is."""
        if self.name == "solution" and value is not None:
            return Solution.model_validate(value)
        if self.enum is None:
            return value
        if isinstance(value, list):
            return [self.typed(item) for item in value]
        return self.enum(value) if value in self.options else value


def _wire_options(options: tuple[Any, ...]) -> tuple[Any, ...]:
    values = tuple(option.value if isinstance(option, Enum) else option for option in options)
    if not values or any(type(value) not in (str, int, float, bool) for value in values):
        raise ValueError("its options must be strings or numbers")
    return values
