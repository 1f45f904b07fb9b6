"""The kinds of answer that a question's type can declare."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from vouchline.schemas.quote_values import is_parsable, parse_as, words_of
from vouchline.schemas.quotes import NOT_STATED, Estimate, NotStated, Quote, Top
from vouchline.schemas.solutions import Solution
from vouchline.schemas.values import clip, parse, plain

_Options = TypeVar("_Options")
_ORDERED = "vouchline.ordered"

Scale = Annotated[_Options, _ORDERED]
"""Marks options as ordered, lowest first: `Scale[Literal["low", "medium", "high"]]`."""

_MANY = (list, set, frozenset)
_OBJECTS: dict[str, type[BaseModel]] = {"solution": Solution, "estimate": Estimate}
_HELP = "use a Literal, an Enum, bool, str, Scale[...], Quote[...], Estimate, or a list of a Literal or Enum"


def quoted_type(hint: Any) -> Any:
    """For `Quote[T]`, T. For any other type, None."""
    if isinstance(hint, type) and issubclass(hint, Quote):
        return next(iter(hint.__pydantic_generic_metadata__["args"]), str)
    return None


@dataclass(frozen=True)
class AnswerType:
    name: Literal["choice", "yes/no", "scale", "labels", "ranking", "text", "span", "estimate", "solution"]
    options: tuple[Any, ...] = ()
    """As they are on the wire, in declared order. Text has none."""
    enum: type[Enum] | None = field(default=None, repr=False)
    optional: bool = False
    """Whether "not stated" is an answer."""
    top: int = 0
    inner: Any = None
    """What a span's text is parsed as."""
    locale: str = "en"
    overlap: float | None = None
    """The share of words by which a span agrees with a label. With None, their values must be equal."""

    @classmethod
    def of(cls, hint: Any) -> "AnswerType":
        """Raises ValueError for a type that declares no answer."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            inner, top = cls.of(arguments[0]), next((mark.most for mark in arguments if isinstance(mark, Top)), None)
            if top is not None and (inner.name != "labels" or type(top) is not int or top < 1):
                raise ValueError("Top takes a number from 1, and marks a list of a Literal or Enum")
            if top:
                return replace(inner, name="ranking", top=top)
            return replace(inner, name="scale") if _ORDERED in arguments[1:] and inner.name == "choice" else inner
        if origin in (Union, UnionType) and NotStated in arguments and len(arguments) == 2:
            inner = cls.of(next(one for one in arguments if one is not NotStated))
            return replace(inner, optional=True, options=inner.options + (NOT_STATED.value,) * inner.is_one_option)
        if origin in _MANY and arguments:
            if (inner := cls.of(arguments[0])).name in ("choice", "scale") and not inner.optional:
                return cls("labels", inner.options, inner.enum)
        elif origin is Literal:
            kind, *others = {type(option) for option in arguments}
            return cls("choice", _wire_options(arguments), kind if issubclass(kind, Enum) and not others else None)
        elif isinstance(hint, type) and issubclass(hint, Enum):
            return cls("scale" if issubclass(hint, IntEnum) else "choice", _wire_options(tuple(hint)), hint)
        elif quoted := quoted_type(hint):
            if not is_parsable(quoted):
                raise ValueError("a Quote holds a str, int, float, Decimal, date, bool, Literal or Enum")
            return cls("span", inner=quoted)
        for known, found in _PLAIN:
            if hint is known:
                return found
        raise ValueError(_HELP)

    @property
    def is_one_option(self) -> bool:
        return self.name in ("choice", "yes/no", "scale")

    @property
    def is_object(self) -> bool:
        return self.name in ("span", *_OBJECTS)

    @property
    def settings(self) -> tuple[Any, ...]:
        """What its name and options leave out."""
        return (self.optional, self.top, self.inner, self.locale, self.overlap) * bool(
            self.optional or self.top or self.inner
        )

    def admit(self, value: Any) -> Any:
        """`value` as it goes on the wire. Raises ValueError if it is no answer of this type."""
        if self.options and not self.top and self.name != "labels":
            return self._option(value)
        if isinstance(value, str) and value == NOT_STATED and self.optional:
            return NOT_STATED.value
        if self.is_object:
            return self._object(value)
        if self.name == "text":
            if isinstance(text := value.value if isinstance(value, Enum) else value, str) and value is not NOT_STATED:
                return str(text)
            raise ValueError(f"{clip(repr(value))} is not text")
        if not isinstance(value, (list, tuple) if self.top else (*_MANY, tuple)):
            raise ValueError(f"{clip(repr(value))} is not a list of labels")
        chosen = [self._option(item) for item in value]
        if self.top and (not chosen or len(set(chosen)) < len(chosen)):
            raise ValueError(f"{clip(repr(chosen))} is no ranking: it is empty, or has an option twice")
        return chosen[: self.top] if self.top else [option for option in self.options if option in chosen]

    def _object(self, value: Any) -> dict[str, Any]:
        try:
            if self.name != "span":
                return _OBJECTS[self.name].model_validate(value).model_dump(mode="json")
            quote = Quote[Any].model_validate(dict(value) if isinstance(value, Quote) else value)
        except ValidationError as error:
            raise ValueError(f"it is no {'quote' if self.inner else self.name}: {error.errors()[0]['msg']}") from None
        return {"text": quote.text, "start": quote.start, "end": quote.end, "value": self._parsed(quote.text)}

    def _parsed(self, text: str) -> Any:
        return plain(parse_as(self.inner, text, self.locale))

    def read(self, given: Any) -> Any:
        """`admit`, but also for an answer as a person or a spreadsheet gives it: `"3"`, `"TRUE"`, 1 for yes, a number
        for an estimate, one option for a ranking, and for a span its text, or a list of texts that are each right."""
        try:
            return self.admit(given)
        except ValueError:
            if self.optional and str(given).lower() in (NOT_STATED, "[]"):
                return NOT_STATED.value
            if self.name in ("labels", "ranking") and type(given) is str and given.startswith("["):
                return self.admit(parse(given.encode()))
            if self.top and not isinstance(given, list):
                return [replace(self, name="choice", top=0).read(given)]
            if self.name == "estimate" and type(given) in (int, float, str):
                return self.admit(dict.fromkeys(("value", "low", "high"), given))
            if self.name == "span" and given not in (None, "", []) and not isinstance(given, dict):
                first, *others = map(self._spelt, given if isinstance(given, list) else [given])
                return {"text": first, "value": self._label_value(first), **({"also": others} if others else {})}
            spelt = {str(option).lower(): option for option in self.options if type(option) is not str}
            if self.name == "yes/no":
                spelt |= {"yes": True, "1": True, "no": False, "0": False}
            if self.name == "text" and type(given) is int:
                return str(given)
            if self.is_one_option and type(given) is int and str(given) in self.options:
                return str(given)
            if self.is_one_option and type(given) in (str, int) and str(given).lower() in spelt:
                return spelt[str(given).lower()]
            raise

    def _spelt(self, given: Any) -> str:
        """The JSON number 1.125 is no thousand in any locale."""
        from babel.numbers import get_decimal_symbol

        return str(given).replace(".", get_decimal_symbol(self.locale)) if type(given) is float else str(given)

    def _label_value(self, text: str) -> Any:
        """A label may be written as the document has it, or as JSON would."""
        with suppress(ValueError):
            return self._parsed(text)
        return plain(parse_as(self.inner, text))

    def agrees(self, value: Any, label: Any) -> bool:
        """Whether an answer is right by a label, which `read` gave."""
        if {type(value), type(label)} not in ({dict}, {list}):
            return bool(value == label)
        if self.name == "span":
            return any(self._same(value, text) for text in (label["text"], *label.get("also", ())))
        if self.name == "estimate":
            return bool(value["low"] <= label["value"] <= value["high"])
        return label[0] in value if self.top else bool(value == label)

    def _same(self, span: dict[str, Any], text: str) -> bool:
        if self.inner is not str:
            with suppress(ValueError):
                return bool(len({self._typed_value(one) for one in (span["value"], self._label_value(text))}) == 1)
            return False
        given, wanted = words_of(span["text"]), words_of(text)
        if self.overlap is None:
            return "".join(given) == "".join(wanted)
        return (Counter(given) & Counter(wanted)).total() >= self.overlap * max(min(len(given), len(wanted)), 1)

    def _typed_value(self, value: Any) -> Any:
        return _adapter(self.inner).validate_python(value)

    def taught(self, label: Any) -> Any:
        """What a model is trained to give for a label."""
        if label == NOT_STATED:
            return label
        return label[0] if self.top else label["value"] if self.name == "estimate" else label

    def gist(self, value: Any) -> Any:
        """What is counted of an answer, and shown in a line."""
        if isinstance(value, list):
            return ", ".join(map(str, value))
        return value["status" if self.name == "solution" else "value"] if isinstance(value, dict) else value

    def _option(self, value: Any) -> Any:
        if type(value) is not str and isinstance(value, Enum):
            value = value.value
        for option in self.options:
            if type(option) is type(value) and option == value:  # True == 1, yet is another answer
                return option
        raise ValueError(f"{clip(repr(value))} is not one of {clip(', '.join(map(repr, self.options)))}")

    def typed(self, value: Any) -> Any:
        """A wire value as the app declared it. An option that the app has since dropped stays as it is."""
        if self.optional and value == NOT_STATED:
            return NOT_STATED
        if isinstance(value, dict) and self.is_object:
            return (_OBJECTS.get(self.name) or Quote.__class_getitem__(self.inner)).model_validate(value)  # type: ignore[union-attr]
        if self.enum is None:
            return value
        if isinstance(value, list):
            return [self.typed(item) for item in value]
        return self.enum(value) if value in self.options else value


_adapter = lru_cache(TypeAdapter)
_PLAIN = (
    (bool, AnswerType("yes/no", (False, True))),
    (str, AnswerType("text")),
    (Estimate, AnswerType("estimate")),
    (Solution, AnswerType("solution")),
)


def _wire_options(options: tuple[Any, ...]) -> tuple[Any, ...]:
    values = tuple(option.value if isinstance(option, Enum) else option for option in options)
    if not values or any(type(value) not in (str, int, float, bool) for value in values):
        raise ValueError("its options must be strings or numbers")
    return values
