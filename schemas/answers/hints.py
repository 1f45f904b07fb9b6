"""Which kind of answer a question's type hint declares."""

from enum import Enum, IntEnum
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from vouchline.schemas.answers.base import AnswerType
from vouchline.schemas.answers.lists import LabelsType, RankingType
from vouchline.schemas.answers.objects import EstimateType, SolutionType
from vouchline.schemas.answers.options import ChoiceType, ScaleType, YesNoType
from vouchline.schemas.answers.spans import SpanType
from vouchline.schemas.answers.text import TextType
from vouchline.schemas.quote_values import is_parsable
from vouchline.schemas.quotes import Estimate, NotStated, Quote, Top
from vouchline.schemas.solutions import Solution

_Options = TypeVar("_Options")
_ORDERED = "vouchline.ordered"

Scale = Annotated[_Options, _ORDERED]
"""Marks options as ordered, lowest first: `Scale[Literal["low", "medium", "high"]]`."""

_PLAIN_TYPES = (
    (bool, YesNoType((False, True))),
    (str, TextType()),
    (Estimate, EstimateType()),
    (Solution, SolutionType()),
)
_HELP = "use a Literal, an Enum, bool, str, Scale[...], Quote[...], Estimate, or a list of a Literal or Enum"


def answer_type(hint: Any) -> AnswerType:
    """The kind of answer that a type hint declares. Raises ValueError, saying what to use, if it declares none."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _marked(answer_type(arguments[0]), arguments[1:])
    if origin in (Union, UnionType) and NotStated in arguments and len(arguments) == 2:
        return answer_type(next(member for member in arguments if member is not NotStated)).or_not_stated()
    if origin in (list, set, frozenset) and arguments:
        return _list_of(answer_type(arguments[0]), origin)
    if origin is Literal:
        return ChoiceType(_wire_options(arguments), _shared_enum(arguments))
    if isinstance(hint, type) and issubclass(hint, Enum):
        kind = ScaleType if issubclass(hint, IntEnum) else ChoiceType
        return kind(_wire_options(tuple(hint)), hint)
    if quoted := quoted_type(hint):
        if not is_parsable(quoted):
            raise ValueError("a Quote holds a str, int, float, Decimal, date, bool, Literal or Enum")
        return SpanType(inner=quoted)
    for plain_hint, plain_type in _PLAIN_TYPES:
        if hint is plain_hint:
            return plain_type
    raise ValueError(_HELP)


def quoted_type(hint: Any) -> Any:
    """For `Quote[T]`, T. For any other type, None."""
    if isinstance(hint, type) and issubclass(hint, Quote):
        return next(iter(hint.__pydantic_generic_metadata__["args"]), str)
    return None


def _marked(inner: AnswerType, marks: tuple[Any, ...]) -> AnswerType:
    """`Top` makes a ranking of a list, and `Scale` a scale of a choice. Other marks change nothing."""
    top = next((mark.most for mark in marks if isinstance(mark, Top)), None)
    if top is not None:
        if not isinstance(inner, LabelsType) or type(top) is not int or top < 1:
            raise ValueError("Top takes a number from 1, and marks a list of a Literal or Enum")
        return RankingType(inner.options, inner.enum, inner.optional, top)
    if _ORDERED in marks and isinstance(inner, ChoiceType):
        return ScaleType(inner.options, inner.enum, inner.optional)
    return inner


def _list_of(item: AnswerType, container: type) -> AnswerType:
    if not isinstance(item, ChoiceType | ScaleType) or item.optional:
        raise ValueError(_HELP)
    return LabelsType(item.options, item.enum, container=container)


def _shared_enum(options: tuple[Any, ...]) -> type[Enum] | None:
    """The Enum that all the options are members of, if there is one."""
    first, *others = {type(option) for option in options}
    return first if issubclass(first, Enum) and not others else None


def _wire_options(options: tuple[Any, ...]) -> tuple[Any, ...]:
    values = tuple(option.value if isinstance(option, Enum) else option for option in options)
    if not values or any(type(value) not in (str, int, float, bool) for value in values):
        raise ValueError("its options must be strings or numbers")
    return values
