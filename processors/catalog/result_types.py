"""The type that each part must give, and whether its return hint allows that."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from vouchline.processors.catalog.citing_parts import value_hint
from vouchline.processors.catalog.parts import Part
from vouchline.processors.catalog.specs import QuestionSpec
from vouchline.processors.introspection.type_hints import NONE, TypeFit, fit, members, spell
from vouchline.schemas.answers import AnswerType, answer_type
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Cited, NotStated


def result_type(part: Part) -> Any:
    """The type that a part's result is held to. For an answer it is Any, as the check stage judges those."""
    declared = value_hint(part)
    if part.kind in ("check", "hard check", "constraint", "approval"):
        if fit(declared, bool) is TypeFit.NO:
            what = "a condition" if part.kind == "approval" else "a check"
            raise CatalogError(f"{part} returns {spell(declared)}; {what} returns bool")
        return bool
    return Any if part.kind in ("rule", "model", "otherwise") else declared


def fallback_type(fallback: Part, part: Part, hints: Mapping[str, Any]) -> Any:
    """The type that a fallback of `part` is held to. Raises CatalogError if it cannot give what `part` does."""
    given, wanted = hints[fallback.name], hints[part.name]
    if fit(given, wanted) is TypeFit.NO:
        raise CatalogError(f"{fallback} returns {spell(given)}, but {part.name} is of type {spell(wanted)}")
    return given if wanted is Any else wanted


def require_answers(part: Part, question: QuestionSpec) -> None:
    """Raises CatalogError if the part's return hint has a member that is no answer to the question. None abstains."""
    for declared in members(part.return_hint()):
        if declared is not NONE and not _can_answer(declared, question.type):
            takes = question.type.describe_answers()
            raise CatalogError(f"{part} returns {spell(declared)}, but the question {question.name} takes {takes}")


def _can_answer(declared: Any, wanted: AnswerType) -> bool:
    """Whether a value of the `declared` type may be an answer. A hint that says too little passes."""
    origin = get_origin(declared) or declared
    if origin in (Any, object, Cited) or not (isinstance(origin, type) or origin is Literal):
        return True
    if origin is NotStated:
        return wanted.optional
    if result_class := wanted.result_class or wanted.form:
        return isinstance(origin, type) and (origin is dict or issubclass(origin, result_class))
    if item_type := wanted.item_type:
        items = [member for argument in get_args(declared)[:1] for member in members(argument)]
        is_collection = origin is not str and hasattr(origin, "__iter__")
        return is_collection and all(_can_answer(item, item_type) for item in items)
    if declared in (str, int, float, bool):
        return declared in map(type, wanted.options) if wanted.options else declared is str
    try:
        for option in answer_type(declared).options:
            wanted.admit(option)
    except ValueError:
        return False
    return origin not in (list, set, frozenset)
