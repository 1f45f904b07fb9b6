"""A decider that reads only the sections of a long text that bear on its question."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from vouchline.processors.documents.retrieval import Retriever
from vouchline.processors.protocols.decider import (
    Decider,
    Proposal,
    Row,
    State,
    Task,
    fingerprint_of,
    is_decider,
    is_remote,
    restore,
    train,
    trains,
    warm,
)
from vouchline.processors.quoting.grounding import is_whole
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import NOT_STATED, Quote, Span

_GAP = "\n\n"


class OnSections:
    """`decider` is given the best `count` sections, the best first, since a small model reads only the beginning.

    They are sought by the question's `about` and `meanings`, in the text that it cites or else in its only text.
    """

    def __init__(self, decider: Decider, count: int = 2, retriever: Retriever | None = None) -> None:
        if not is_decider(decider):
            raise CatalogError(f"OnSections was given {decider!r}; give it a decider, such as Head()")
        if is_remote(decider):
            raise CatalogError("OnSections is for a local decider; LLM(...) retrieves its own sections")
        if type(count) is not int or count < 1:
            raise CatalogError(f"OnSections has count={count!r}; give how many sections to read, 1 or more")
        self._decider, self._count, self._retriever = decider, count, retriever or Retriever()

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("on-sections", self._decider.fingerprint, self._retriever.fingerprint, self._count)

    @property
    def trains(self) -> bool:
        return trains(self._decider)

    def warm(self) -> None:
        warm(self._retriever, self._decider)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        inner = train(self._decider, task, [self._narrowed(task, row)[0] for row in rows], answers)
        return {"inner": inner, "reads": [self._retriever.fingerprint, self._count]}

    def restore(self, task: Task, state: State) -> Self:
        if state.get("reads") != [self._retriever.fingerprint, self._count]:
            raise CatalogError(f"{task.question} was fitted with another retriever or count; run `vouchline fit`")
        trained = copy(self)
        trained._decider = restore(self._decider, task, state["inner"])
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        narrowed = [self._narrowed(task, row) for row in rows]
        proposals = self._decider.propose(task, [row for row, _ in narrowed])
        return [
            replace(proposal, sections=sorted(best), evidence=_evidence(task, row, proposal, best))
            for row, (_, best), proposal in zip(rows, narrowed, proposals, strict=True)
        ]

    def _narrowed(self, task: Task, row: Row) -> tuple[Row, list[Span]]:
        source = _source(task)
        if not (text := row[source]):
            return row, []
        query = " ".join([task.about or task.question.replace("_", " "), *sorted(task.meanings.values())])
        memo, key = {} if task.memo is None else task.memo, (self._retriever.fingerprint, self._count, query, text)
        if key not in memo:
            memo[key] = self._retriever.ranked(text, query)[: self._count]
        return {**row, source: _GAP.join(text[start:end].strip() for start, end in memo[key])}, memo[key]


def _source(task: Task) -> str:
    texts = [task.source] if task.source else [name for name, kind in task.inputs.items() if kind == "text"]
    if len(texts) != 1:
        raise CatalogError(f"OnSections cannot tell which text {task.question} is about; give the question .cites(...)")
    return texts[0]


def _evidence(task: Task, row: Row, proposal: Proposal, best: Sequence[Span]) -> list[Quote[Any]]:
    """The best section. The decider's own quotes are of the narrowed text, so they are dropped."""
    if not (task.source and best) or proposal.failure or proposal.value == NOT_STATED:
        return []
    text = row[task.source]
    said = text[slice(*best[0])].strip()
    start = text.index(said, best[0][0])
    return [Quote.at(text, start, start + len(said))] if is_whole(text, start, start + len(said)) else []
