"""Whose data a model file holds: the cases whose rulings trained it, and the origins of its demonstrations."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple, TypedDict

from vouchline.processors.protocols.decider import Row
from vouchline.schemas.masks import MASK
from vouchline.schemas.values import dump, texts_in

RULINGS = "rulings"
"""In a question's part of the file: by case, the label on which its deciders were trained."""
POLICIES_ALONE = "policies_alone"
"""There too: the policies that are certified for System 1 with no slow path."""

_DISTINCTIVE = 24  # characters; many people may write the same shorter text
_WITHDRAWN = "one of its demonstrations was erased"

Document = dict[str, Any]


class Origin(TypedDict):
    """An example that has a demonstration's row."""

    case: str | None
    """If it came from a ruling."""
    keys: list[str]
    """Digests of its event's id and its subject."""
    mark: str
    """It is the same in every fit, so that an erased example is known again."""


def origin_of(row: Row, case: str | None, ids: Iterable[str], subjects: Iterable[str]) -> Origin:
    keys = sorted(_keys(row, ids, subjects))
    return Origin(case=case, keys=keys, mark=_digest(row, keys))


def _keys(row: Row, ids: Iterable[str], subjects: Iterable[str]) -> set[str]:
    return {_digest(row, "id", one) for one in ids} | {_digest(row, "subject", one) for one in subjects}


def _digest(*values: Any) -> str:
    return sha256(dump(values)).hexdigest()[:10]


def few_shot_states(fitted: Mapping[str, Any]) -> list[Document]:
    """The state of each `FewShot` in a question's part of a model file, however deep in other deciders."""
    return [one for one in _parts([fitted.get("using"), fitted.get("slow")]) if isinstance(one, dict)]


def has_other_training(fitted: Mapping[str, Any]) -> bool:
    """Whether any other decider has kept something of its examples."""
    return any(not isinstance(one, dict) for one in _parts([fitted.get("using"), fitted.get("slow")]))


def _parts(state: Any) -> Iterator[Any]:
    """The states of `FewShot`s, and each number, text and array outside them."""
    if isinstance(state, dict) and state.keys() >= {"demonstrations", "search"}:
        yield state
    elif isinstance(state, dict | list | tuple):
        for item in state.values() if isinstance(state, dict) else state:
            yield from _parts(item)
    elif state is not None:
        yield state


def demonstrations_in(fitted: Mapping[str, Any]) -> list[Document]:
    return [one for state in few_shot_states(fitted) for one in state["demonstrations"]]


def has_origins(document: Document) -> bool:
    return any(fitted.get(RULINGS) or demonstrations_in(fitted) for fitted in document["questions"].values())


def marks_of(document: Document, ids: Collection[str], subjects: Collection[str], texts: Iterable[str]) -> set[str]:
    """The marks of the demonstrations that came from an event with one of these ids, subjects or texts."""
    texts = [text for text in texts if len(text) >= _DISTINCTIVE]
    marks = set()
    for fitted in document["questions"].values():
        for demonstration in demonstrations_in(fitted):
            row = demonstration["case"]
            keys = _keys(row, ids, subjects)
            has_text = any(_shows(shown, text) for shown in texts_in(row) for text in texts)
            origins: list[Origin] = demonstration["origins"]
            marks |= {one["mark"] for one in origins if has_text or not keys.isdisjoint(one["keys"])}
    return marks


def _shows(shown: str, text: str) -> bool:
    """Whether a demonstration's input has the text within it, or is that text with some of it masked."""
    if text in shown or dump(text).decode() in shown:
        return True
    if MASK not in shown or len(shown.replace(MASK, "")) < _DISTINCTIVE:
        return False
    at = 0
    for piece in shown.split(MASK):
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


class Erased(NamedTuple):
    """All that has been erased from an app so far."""

    cases: Collection[str]
    marks: Collection[str]

    def is_origin_of(self, demonstration: Document) -> bool:
        return any(one["case"] in self.cases or one["mark"] in self.marks for one in demonstration["origins"])

    def shown_by(self, document: Document) -> list[str]:
        """The questions that have an erased demonstration."""
        fits = document["questions"].items()
        return [name for name, fitted in fits if any(map(self.is_origin_of, demonstrations_in(fitted)))]

    def learned_by(self, document: Document) -> set[str]:
        """The erased cases on whose rulings it was trained. Only a new fit can take those out."""
        fits = document["questions"].values()
        return {case for fitted in fits for case in fitted.get(RULINGS, ()) if case in self.cases}

    def is_in(self, document: Document) -> bool:
        return bool(self.shown_by(document) or self.learned_by(document))

    def withdraw_from(self, document: Document) -> None:
        """Take the erased demonstrations out of a model, and mark it so that it is not published by itself.

        A promise was proved for the whole prompt. So under one the slow path stops, and System 1 goes on under the
        policies that were certified without it.
        """
        for name in self.shown_by(document):
            fitted = document["questions"][name]
            for state in few_shot_states(fitted):
                if POLICIES_ALONE in fitted:
                    state.update(demonstrations=[], withdrawn=True)
                else:
                    state["demonstrations"] = [one for one in state["demonstrations"] if not self.is_origin_of(one)]
            if POLICIES_ALONE in fitted:
                fitted["policies"] = fitted[POLICIES_ALONE]
            document["refused"] = [*document.get("refused", ()), f"{name}: {_WITHDRAWN}"]
            document.pop("forced", None)
