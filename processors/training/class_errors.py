"""The part of a fit's report that shows the errors by class, and the classes that a promise is met by ignoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vouchline.processors.risk.joint import terms_of
from vouchline.processors.training.fit_question import Fitting, Tried
from vouchline.schemas.values import show

_MOST_SHOWN = 6
_MOST_WARNINGS = 3
_IGNORED = 1 / 3  # a class counts as ignored if this share of it is missed,
_TIMES_THE_LIMIT = 2  # and so many times the promise's limit,
_FEWEST_MISSED = 3  # and so many cases


@dataclass
class ClassErrors:
    """What became of one class's calibration examples."""

    answer: Any
    examples: int = 0
    missed: int = 0
    """Those that got another answer with no person."""
    left: int = 0
    """Those that were left to a person."""


def class_errors(fit: Fitting, groups: Sequence[str]) -> list[ClassErrors]:
    """The classes of these groups, the most often missed first. Empty if the answers are no classes."""
    if not (fit.question.type.is_one_option or fit.question.type.is_free_text):
        return []
    classes: dict[Any, ClassErrors] = {}
    for group in groups:
        for tried, answered, wrong in _outcomes(fit, group):
            errors = classes.setdefault(tried.answer, ClassErrors(tried.answer))
            errors.examples += 1
            errors.missed += bool(wrong)
            errors.left += not (answered or tried.forced)
    return sorted(classes.values(), key=lambda one: (-one.missed / (one.examples + 1), one.examples, show(one.answer)))


def _outcomes(fit: Fitting, group: str) -> Iterator[tuple[Tried, bool, bool]]:
    """Each calibration case of a group, with whether it is answered alone, and whether wrongly so."""
    learning, cases = fit.question.learning, fit.within(group, fit.calibration)
    if policy := fit.policies.get(group):
        yield from zip(cases, *fit.trials_under(learning.promise, policy, cases).outcome(policy), strict=True)
        return
    for tried in cases:
        stands = not learning.promise and tried.slice in ("unsure", "unfamiliar")
        answered = stands and (tried.record["confidence"] or 0) >= (learning.min_confidence or 0)
        yield tried, answered, answered and not tried.is_right(tried.record)


def ignored_classes(fit: Fitting, group: str) -> list[ClassErrors]:
    """The classes that have no limit of their own, and are missed far more often than the promise suggests."""
    terms = terms_of(fit.question.learning.promise)
    protected = [term.answer for term in terms if term.kind == "max_missed"]
    share = max([_IGNORED, *(_TIMES_THE_LIMIT * term.limit for term in terms if term.kind != "max_missed")])
    return [
        one
        for one in class_errors(fit, [group])
        if one.missed >= max(share * one.examples, _FEWEST_MISSED) and one.answer not in protected
    ]


def by_class(fit: Fitting) -> Iterator[str]:
    """A table of the classes, and a warning for each that is ignored."""
    groups = list(fit.policies) or [""]
    classes = class_errors(fit, groups)
    if not classes or (fit.policies and not any(fit.policies.values())):
        return
    shown = classes[:_MOST_SHOWN]
    width = max(len(name) for name in ("By class", *(show(one.answer) for one in shown)))
    yield f"{'By class':<{width}}  examples  missed  to a person"
    for one in shown:
        shares = f"{one.missed / one.examples:6.1%}  {one.left / one.examples:11.1%}"
        yield f"{show(one.answer):<{width}}  {one.examples:8,}  {shares}"
    if more := len(classes) - len(shown):
        yield f"The other {more:,} are missed less, or about as often."
    warnings = [_warning(fit, group, one) for group in groups for one in ignored_classes(fit, group)]
    yield from warnings[:_MOST_WARNINGS]
    if len(warnings) > _MOST_WARNINGS:
        yield f"WARNING: and so for {len(warnings) - _MOST_WARNINGS:,} more."


def _warning(fit: Fitting, group: str, errors: ClassErrors) -> str:
    learning, name = fit.question.learning, show(errors.answer)
    where = f" for {learning.per} = {group}" if group else ""
    harm = f"the promise is met by ignoring {name}" if learning.promise else f"the model ignores {name}"
    return (
        f"WARNING: {harm}{where}: {errors.missed:,} of its {errors.examples:,} examples get another answer with no "
        f"person. To limit that, declare max_missed={{{name}: ...}}."
    )
