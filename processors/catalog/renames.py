"""What an app's questions, options, fields and facts used to be called, as `was=` declares it.

Stored state is filed under a thing's *first* name, whatever it has been called since. So a rename moves nothing, and
workers of both versions share the state, in a rolling deploy and after a rollback.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from vouchline.processors.protocols.decider import in_order
from vouchline.processors.risk.gate import Promise
from vouchline.processors.risk.joint import JointPromise, Term
from vouchline.schemas.errors import CatalogError

Was = str | Sequence[str]
"""A former name, or several, the oldest first."""

FormerNames = Mapping[str, tuple[str, ...]]
"""By present name, the former ones, the oldest first."""

_Named = TypeVar("_Named")


def former_names(was: Was, where: str) -> tuple[str, ...]:
    """Raises CatalogError if `was` is neither a name nor a list of them."""
    names = tuple(was) if isinstance(was, list | tuple) else (was,)
    if not all(isinstance(name, str) and name for name in names):
        raise CatalogError(f"was= of {where} takes a name, or a list of them with the oldest first, not {was!r}")
    return tuple(map(str, names))


@dataclass(frozen=True)
class Renames:
    """Each method takes any name that a thing has had, and leaves alone what was never renamed."""

    questions: FormerNames = field(default_factory=dict)
    options: Mapping[str, FormerNames] = field(default_factory=dict)
    """By the present name of their question. A form has an empty entry if its fields' questions have some."""
    facts: FormerNames = field(default_factory=dict)
    """Fields, paths and facts."""

    def __bool__(self) -> bool:
        return bool(self.questions or self.options or self.facts)

    def question(self, name: str) -> str:
        """A question's present name."""
        return _present(self.questions, name)

    def answer(self, question: str, value: Any) -> Any:
        """An answer in wire form, with its options as they are called at present."""
        options = self.options.get(self.question(question)) if self.options else None
        if options is not None and isinstance(value, dict):
            return {name: self.answer(name, one) for name, one in value.items()}
        if options and isinstance(value, list):
            return [_present(options, item) for item in value]
        return _present(options, value) if options else value

    def values(self, by_question: Mapping[str, Any]) -> dict[str, Any]:
        """Answers by question, all as they are called at present."""
        return {self.question(name): self.answer(name, value) for name, value in by_question.items()}

    def fact(self, path: str) -> str:
        """The present name of a field or a fact, or of a path into one."""
        renamed = [(former, name) for name, formers in self.facts.items() for former in formers]
        return _with_prefix_replaced(path, renamed)

    def former_paths(self, path: str) -> list[str]:
        """What a field, or a path into one, used to be called."""
        paths = (_with_prefix_replaced(path, [(name, former)]) for name, its in self.facts.items() for former in its)
        return [former for former in paths if former != path]

    def first_question(self, name: str) -> str:
        return _first(self.questions, self.question(name))

    def first_answer(self, question: str, value: Any) -> Any:
        options, value = self.options.get(self.question(question)), self.answer(question, value)
        if options is not None and isinstance(value, dict):
            return {name: self.first_answer(name, one) for name, one in value.items()}
        if options and isinstance(value, list):
            return [_first(options, item) for item in value]
        return _first(options, value) if options else value

    def first_values(self, by_question: Mapping[str, Any]) -> dict[str, Any]:
        return {self.first_question(name): self.first_answer(name, value) for name, value in by_question.items()}

    def first_fact(self, path: str) -> str:
        return _with_prefix_replaced(self.fact(path), [(name, formers[0]) for name, formers in self.facts.items()])

    def first_term(self, question: str, term: Term) -> Term:
        """The term as its watch, its stakes and its calibration records name it."""
        if not self:
            return term
        weight = term.weight and self.first_fact(term.weight)
        return term._replace(answer=self.first_answer(question, term.answer), weight=weight)

    def first_promise(self, question: str, promise: Promise | None) -> Promise | None:
        """The promise as it would be declared with the first names of its classes and its weight."""
        if not (self and isinstance(promise, JointPromise)):
            return promise
        limits = {self.first_answer(question, answer): limit for answer, limit in promise.missed}
        missed = tuple((answer, limits[answer]) for answer in in_order(limits))
        limit = missed[0][1] if promise.kind == "max_missed" else promise.limit
        return replace(promise, limit=limit, missed=missed, weight=promise.weight and self.first_fact(promise.weight))

    def to_stored(self) -> dict[str, Any]:
        """As a manifest and a trace have it."""
        sections = {"questions": self.questions, "options": self.options, "facts": self.facts}
        return {name: section for name, section in sections.items() if section}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Renames":
        options = {question: _as_tuples(names) for question, names in stored.get("options", {}).items()}
        return cls(_as_tuples(stored.get("questions", {})), options, _as_tuples(stored.get("facts", {})))


def require_unambiguous(renamed: FormerNames, present: Collection[Any], what: str) -> None:
    """Raises CatalogError unless each former name stands for one thing. `present` has the names that are in use."""
    owners: dict[str, str] = {}
    for name, formers in renamed.items():
        for former in formers:
            if former in present:
                raise CatalogError(f"the {what} {name} was {former}, and that name is still in use")
            if owners.setdefault(former, name) != name:
                raise CatalogError(f"both {owners[former]} and {name} were the {what} {former}; only one can have been")


def _present(renamed: FormerNames, name: _Named) -> _Named | str:
    for present, formers in renamed.items():
        if name in formers:
            return present
    return name


def _first(renamed: FormerNames, name: _Named) -> _Named | str:
    return renamed[name][0] if isinstance(name, str) and name in renamed else name


def _with_prefix_replaced(path: str, replacements: Iterable[tuple[str, str]]) -> str:
    """Of those that name `path` or a model that it leads through, the longest applies."""
    matching = [(old, new) for old, new in replacements if path == old or path.startswith(f"{old}.")]
    old, new = max(matching, key=lambda pair: len(pair[0]), default=("", ""))
    return new + path.removeprefix(old)


def _as_tuples(stored: Mapping[str, Sequence[str]]) -> FormerNames:
    return {name: tuple(formers) for name, formers in stored.items()}
