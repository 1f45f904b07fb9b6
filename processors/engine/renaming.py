"""Bringing what another catalog kept of a case into the names that its questions and options have in this one.

A case remembers all the names that its catalogs knew, under the key `was`. So it can be brought back after a rollback,
to a catalog that has never heard of the later names.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from vouchline.processors.cases.course import Cause, Revises
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.renames import FormerNames, Renames
from vouchline.processors.engine.records import CaseEntry

_Change = Callable[[str, Any], Any]
"""Takes a question's name and what is kept for it."""


def renames_for(plan: Plan, kept: Mapping[str, Any]) -> Renames:
    """What leads from any name of a case's questions and options to that in `plan`. `kept` is its entry or review.

    Only the present names are meaningful in the result, and not the first ones.
    """
    own = plan.renames
    if not kept.get("was"):
        return Renames(own.questions, own.options) if own.facts else own
    theirs = Renames.from_stored(kept["was"])
    joined, options = Renames(_joined(own.questions, theirs.questions, plan.types)), dict(own.options)
    for question, renamed in theirs.options.items():
        name = joined.question(question)
        options[name] = _joined(options.get(name, {}), renamed, plan.types[name].options if name in plan.types else ())
    return Renames(joined.questions, options)


def _joined(own: FormerNames, theirs: FormerNames, present: Collection[Any]) -> FormerNames:
    joined = dict(own)
    for name, formers in theirs.items():
        names = (*formers, name)
        meant = [one for one in present if not {one, *own.get(one, ())}.isdisjoint(names)]
        if len(meant) == 1:
            others = dict.fromkeys((*joined.get(meant[0], ()), *names))
            joined[meant[0]] = tuple(other for other in others if other != meant[0])
        elif not meant:  # a later catalog may know it again
            joined[name] = formers
    return joined


def rename_entry(renames: Renames, entry: CaseEntry) -> None:
    """If that changes anything, the case's next revision records `renames` in its trace."""
    applied = _without_clashes(renames, entry["values"])
    renamer, before = _Renamer(applied), cast(dict[str, Any], entry)
    renamed = {key: renamer.sections[key](kept) for key, kept in before.items() if key in renamer.sections}
    if all(before[key] == kept for key, kept in renamed.items()):
        return
    before.update(renamed, was=renames.to_stored())
    if "review" in entry:
        entry["review"]["was"] = entry["was"]
    if "decision" in entry:
        entry["renamed"] = [*entry.get("renamed", ()), applied.to_stored()]


def rename_as_recorded(entry: CaseEntry, recorded: Mapping[str, Any]) -> None:
    """`recorded` is the payload of a ruling, or the cause of a run. Doing it again changes nothing."""
    if "was" in recorded:
        for stored in recorded["was"]:
            rename_entry(Renames.from_stored(stored), entry)
        entry["renamed"] = recorded["was"]


def renamed_revises(plan: Plan, revises: Revises) -> Revises:
    """For a run that is taken up under `plan`, which may not be that of the worker that started it."""
    if not (renames := renames_for(plan, revises)):
        return revises
    applied = _without_clashes(renames, revises["before"])
    renamed = _Renamer(applied).revises(revises)
    if renamed != revises:
        renamed["cause"]["was"] = [*revises["cause"].get("was", ()), applied.to_stored()]
    return renamed


def renamed_review(plan: Plan, review: Mapping[str, Any]) -> dict[str, Any]:
    renames = renames_for(plan, review)
    return _Renamer(renames).review(review) if renames else dict(review)


def renamed_answers(renames: Renames, answers: Mapping[str, Any]) -> Mapping[str, Any]:
    """The `answers` of a decision."""
    return _Renamer(renames).answers(answers) if renames else answers


def _without_clashes(renames: Renames, questions: Collection[str]) -> Renames:
    """A catalog that was not told of a rename may have answered a question again. Both answers then stay."""
    names = list(map(renames.question, questions))
    return Renames({name: was for name, was in renames.questions.items() if names.count(name) < 2}, renames.options)


class _Renamer:
    """Its methods give renamed copies. `sections` has one for each key of an entry that names questions or answers."""

    def __init__(self, renames: Renames) -> None:
        self._question = renames.question
        self._answer = renames.answer
        self.sections: dict[str, Callable[[Any], Any]] = {
            "values": renames.values,
            "options": renames.values,
            "rows": self._by_question,
            "timers": self._by_question,
            "stakes": self.answers,
            "judged": self.answers,
            "settled": lambda settled: self._by_question(settled, self._settled),
            "labels": self._labels,
            "waiting": self._names,
            "postponed": self._names,
            "review": self.review,
            "decision": lambda decision: {**decision, "answers": self.answers(decision["answers"])},
            "revising": lambda revising: {**revising, "cause": self._cause(revising["cause"])},
            "quoting": lambda quoting: quoting | {key: self._by_question(quoting[key]) for key in ("of", "locales")},
        }

    def answers(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        return self._by_question(answers, self._with_value)

    def review(self, review: Mapping[str, Any]) -> dict[str, Any]:
        return {**review, "questions": self._by_question(review["questions"], self._shown)}

    def revises(self, revises: Revises) -> Revises:
        renamed = revises.copy()
        renamed["cause"], renamed["before"] = self._cause(revises["cause"]), self.answers(revises["before"])
        renamed["allowed"] = self._by_question(revises["allowed"], self._options)
        if "proposed" in revises:
            renamed["proposed"] = self._names(revises["proposed"])
        return renamed

    def _options(self, question: str, values: list[Any] | None) -> list[Any] | None:
        return values and [self._answer(question, value) for value in values]

    def _by_question(self, kept: Mapping[str, Any], change: _Change = lambda _, one: one) -> dict[str, Any]:
        return {self._question(name): change(name, one) for name, one in kept.items()}

    def _names(self, names: list[str]) -> list[str]:
        return list(map(self._question, names))

    def _with_value(self, question: str, record: Mapping[str, Any]) -> dict[str, Any]:
        return {**record, "value": self._answer(question, record.get("value"))}

    def _labels(self, labels: list[list[Any]]) -> list[list[Any]]:
        return [[self._question(name), by, kind, self._answer(name, value)] for name, by, kind, value in labels]

    def _shown(self, question: str, shown: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {**shown, "candidates": [self._with_value(question, one) for one in shown["candidates"]]}
        renamed |= {key: self._options(question, shown[key]) for key in ("allowed", "shortlist")}
        if "approval_of" in shown:
            renamed["approval_of"] = self._options(question, shown["approval_of"])
        if "proposed" in shown:
            renamed["proposed"] = self._with_value(question, shown["proposed"])
        if "otherwise" in shown:
            renamed["otherwise"] = self._answer(question, shown["otherwise"])
        return renamed

    def _settled(self, question: str, settled: Mapping[str, Any]) -> dict[str, Any]:
        lists = settled.keys() & {"allowed", "approval_of"}
        return {**settled, **{key: self._options(question, settled[key]) for key in lists}}

    def _cause(self, cause: Cause) -> Cause:
        renamed = cause.copy()
        if label := cause.get("label"):
            renamed["label"] = self._with_value(label["question"], label) | {
                "question": self._question(label["question"])
            }
        if "timeouts" in cause:
            renamed["timeouts"] = self._by_question(cause["timeouts"])
        if "again" in cause:
            renamed["again"] = self._names(cause["again"])
        if "reopened" in cause:
            renamed["reopened"] = self._names(cause["reopened"])
        return renamed
