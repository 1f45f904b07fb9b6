"""A decider that reads only the sections of a long text that bear on its question."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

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


class _Narrowed(NamedTuple):
    """A row as the inner decider gets it."""

    row: Row
    """The row, with its text replaced by the best sections."""
    sections: list[Span]
    """Where those are in the whole text, the best first."""


class OnSections:
    """A decider that shows another decider only the sections of a long text that are relevant to the question.

    The sections are retrieved by the question's `about` and `meanings`, from the text that it cites, or else from its
    only text. They are given best first, since a small model reads only the beginning.

    Args:
        decider: The decider that reads the sections. It must be local; `LLM` retrieves sections by itself.
        count: How many sections it gets. Each has up to 1,000 characters.
        retriever: What ranks the sections. Defaults to `Retriever()`.

    Raises:
        CatalogError: `decider` is not a local decider, or `count` is not a whole number of at least 1.
    """

    def __init__(self, decider: Decider, count: int = 2, retriever: Retriever | None = None) -> None:
        if not is_decider(decider):
            raise CatalogError(f"OnSections was given {decider!r}; give it a decider, such as Head()")
        if is_remote(decider):
            raise CatalogError("OnSections is for a local decider; LLM(...) retrieves its own sections")
        if type(count) is not int or count < 1:
            raise CatalogError(f"OnSections has count={count!r}; give how many sections to read, 1 or more")
        self._decider = decider
        self._count = count
        self._retriever = retriever or Retriever()

    @property
    def fingerprint(self) -> str:
        """A digest of the inner decider, the retriever and the count."""
        return fingerprint_of("on-sections", self._decider.fingerprint, self._retriever.fingerprint, self._count)

    @property
    def trains(self) -> bool:
        """Whether the inner decider learns from examples."""
        return trains(self._decider)

    def warm(self) -> None:
        """Load the models of the retriever and the inner decider, so that the first case is not slow."""
        warm(self._retriever, self._decider)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Train the inner decider on the best sections of each row, and return the state for `restore`."""
        inner = train(self._decider, task, [self._narrowed(task, row).row for row in rows], answers)
        return {"inner": inner, "reads": [self._retriever.fingerprint, self._count]}

    def restore(self, task: Task, state: State) -> Self:
        """Return a trained copy, from the `state` that `train` returned.

        Raises:
            CatalogError: The state was trained with another retriever or count.
        """
        if state.get("reads") != [self._retriever.fingerprint, self._count]:
            raise CatalogError(f"{task.question} was fitted with another retriever or count; run `vouchline fit`")
        trained: Self = copy(self)
        trained._decider = restore(self._decider, task, state["inner"])
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Ask the inner decider about the best sections of each row.

        Returns:
            Its proposals, with `sections` set to what it read. If the question cites the text, the best section
            is the evidence.

        Raises:
            CatalogError: The question cites no text, and does not read exactly one.
        """
        narrowed = [self._narrowed(task, row) for row in rows]
        proposals = self._decider.propose(task, [one.row for one in narrowed])
        return [
            replace(proposal, sections=sorted(one.sections), evidence=_evidence(task, row, proposal, one.sections))
            for row, one, proposal in zip(rows, narrowed, proposals, strict=True)
        ]

    def _narrowed(self, task: Task, row: Row) -> _Narrowed:
        """Retrieve a row's best sections. During a fit the result is kept in the task's memo."""
        source = _source(task)
        text = row[source]
        if not text:
            return _Narrowed(row, [])
        query = " ".join([task.about or task.question.replace("_", " "), *sorted(task.meanings.values())])
        memo = {} if task.memo is None else task.memo
        key = (self._retriever.fingerprint, self._count, query, text)
        if key not in memo:
            memo[key] = self._retriever.ranked(text, query)[: self._count]
        sections = memo[key]
        return _Narrowed({**row, source: _GAP.join(text[start:end].strip() for start, end in sections)}, sections)


def _source(task: Task) -> str:
    """The name of the input to retrieve from."""
    texts = [task.source] if task.source else [name for name, kind in task.inputs.items() if kind == "text"]
    if len(texts) != 1:
        raise CatalogError(f"OnSections cannot tell which text {task.question} is about; give the question .cites(...)")
    return texts[0]


def _evidence(task: Task, row: Row, proposal: Proposal, sections: Sequence[Span]) -> list[Quote[Any]]:
    """Quote the best section. The inner decider's own quotes point into the narrowed text, so they are dropped."""
    if not (task.source and sections) or proposal.failure or proposal.value == NOT_STATED:
        return []
    text = row[task.source]
    section_start, section_end = sections[0]
    stripped = text[section_start:section_end].strip()
    start = text.index(stripped, section_start)
    end = start + len(stripped)
    return [Quote.at(text, start, end)] if is_whole(text, start, end) else []
