"""The type that each part must give, and whether its return hint allows that."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from vouchline.processors.app.questions import Question
from vouchline.processors.catalog.parts import Part
from vouchline.processors.introspection.type_hints import NONE, Fit, fit, members, spell
from vouchline.schemas.answers import AnswerType, answer_type
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Cited, NotStated


def result_type(part: Part) -> Any:
    """The type that a part's result is held to. Answers are judged by the check stage instead."""
    declared = (part.replaces or part).signature()[1].get("return", Any)
    if part.kind in ("check", "hard check", "constraint"):
        if fit(declared, bool) is Fit.NO:
            raise CatalogError(f"{part} returns {spell(declared)}; a check returns bool")
        return bool
    return Any if part.kind in ("rule", "model", "otherwise") else declared


def fallback_type(fallback: Part, part: Part, hints: Mapping[str, Any]) -> Any:
    given, wanted = hints[fallback.name], hints[part.name]
    if fit(given, wanted) is Fit.NO:
        raise CatalogError(f"{fallback} returns {spell(given)}, but {part.name} is of type {spell(wanted)}")
    return given if wanted is Any else wanted


def require_answers(part: Part, question: Question) -> None:
    for declared in members(part.signature()[1].get("return", Any)):
        if declared is not NONE and not _can_answer(declared, question._type):
            options = question._type.describe_answers()
            raise CatalogError(f"{part} returns {spell(declared)}, but the question {question.name} takes {options}")


def _can_answer(declared: Any, wanted: AnswerType) -> bool:
    origin = get_origin(declared) or declared
    if (not isinstance(origin, type) and origin is not Literal) or origin in (Any, object):
        return True
    if origin is Cited or origin is NotStated:
        return origin is Cited or wanted.optional
    if wanted.result_class:
        return isinstance(origin, type) and (origin is dict or issubclass(origin, wanted.result_class))
    if one := wanted.item_type:
        inner = [member for item in get_args(declared)[:1] for member in members(item)]
        return origin is not str and hasattr(origin, "__iter__") and all(_can_answer(m, one) for m in inner)
    if declared in (str, int, float, bool):
        return declared in map(type, wanted.options or ("",))
    try:
        for option in answer_type(declared).options:
            wanted.admit(option)
    except ValueError:
        return False
    return origin not in (list, set, frozenset)
