"""How `Head` reads the free texts of rows: at once if they fit its encoder, and otherwise whole, in windows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from vouchline.processors.models.encoder import Encoder, fits
from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints
from vouchline.processors.models.text_windows import (
    LONGEST_TEXT,
    TextWindows,
    declined,
    disagreement,
    likely,
    too_long,
    what_was_read,
    windows_of,
)
from vouchline.processors.protocols.decider import Proposal, Row, Task
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Span

Answer = Callable[[Floats, Sequence[Row]], list[Proposal]]
"""A head's proposals, from the rows' embeddings and the rows."""

_REACH_SAMPLE = 1000
_REACH_QUANTILE = 0.01
_WEIGHT_SCALE = 0.1  # a sentence that is so much less like the examples weighs e times less


class _Examples:
    """The unit vectors of one input in the examples. A window that is unlike them all is filler."""

    def __init__(self, vectors: Floats, classes: Ints) -> None:
        self._vectors = _unit(vectors.astype(np.float32))
        self._classes = classes
        self.class_count = len(np.unique(classes))

    def likeness(self, vectors: Floats) -> Floats:
        """For each vector, its cosine with the nearest example."""
        nearest: Floats = (vectors @ self._vectors.T).max(1)
        return nearest

    @cached_property
    def reach(self) -> float:
        """The likeness that nearly every example has to some other class, as a request of a new class would have."""
        sample = slice(None, None, len(self._classes) // _REACH_SAMPLE + 1)
        cosines = self._vectors[sample] @ self._vectors.T
        cosines[self._classes[sample, None] == self._classes] = -1
        return float(np.quantile(cosines.max(1), _REACH_QUANTILE))


class _LongText:
    """A text's windows and their vectors, each kind embedded when it is first needed."""

    def __init__(self, text: str, windows: TextWindows, embed: Callable[[list[str]], list[Floats]]) -> None:
        self.windows = windows
        self._text = text
        self._embed = embed

    def _vectors(self, spans: list[Span]) -> Floats:
        return np.array(self._embed([self._text[start:end] for start, end in spans]))

    @cached_property
    def pages(self) -> Floats:
        return self._vectors(self.windows.pages)

    @cached_property
    def sentences(self) -> Floats:
        return self._vectors(self.windows.sentences)

    @property
    def whole(self) -> Floats:
        return _unit(np.average(self.pages, 0, [end - start for start, end in self.windows.pages]))

    def is_known_whole(self, examples: _Examples) -> bool:
        """Whether the examples are more like its pages than like any of its sentences, as long examples are."""
        nearest_page = examples.likeness(np.vstack([self.whole, self.pages])).max()
        return not self.windows.runs_on and bool(nearest_page > examples.likeness(self.sentences).max() + 1e-4)

    def as_example(self, examples: _Examples | None) -> Floats:
        """One vector for it, in which filler weighs little if it can be told."""
        if examples is None or self.is_known_whole(examples):
            return self.whole
        distinct = np.unique(self.sentences, axis=0)
        likeness = examples.likeness(distinct)
        weights = np.exp(likeness / _WEIGHT_SCALE) * (likeness >= examples.reach)
        return _unit(weights @ distinct) if weights.any() else self.whole


class RowTexts:
    """Embeds the inputs named in `prose`, and has a head answer rows however long those are."""

    def __init__(self, encoder: Encoder, prose: Sequence[str]) -> None:
        self._encoder = encoder
        self._prose = prose
        self._stored: tuple[Floats, Ints] | None = None
        self._examples_by_place: dict[int, _Examples] = {}
        self._knows_whole_texts = True

    def compare_with(self, embeddings: Floats, classes: Ints, *, knows_whole_texts: bool = True) -> None:
        """Take the examples by which filler is told. Version 0.1.0 embedded only the openings of long ones."""
        self._stored = embeddings, classes
        self._examples_by_place = {}
        self._knows_whole_texts = knows_whole_texts

    def long_inputs(self, task: Task, row: Row) -> list[str]:
        """The names of the row's texts that the encoder cannot read at once."""
        return [name for name in self._prose if not self._fits(task, row[name] or "")]

    def is_readable(self, task: Task, row: Row) -> bool:
        return all(len(row[name] or "") <= LONGEST_TEXT or self._fits(task, row[name]) for name in self._prose)

    def readable(self, task: Task, rows: Sequence[Row]) -> list[int]:
        """The indexes of the examples with no text past the limit. Raises CatalogError if there are none."""
        kept = [at for at, row in enumerate(rows) if self.is_readable(task, row)]
        if rows and not kept:
            raise CatalogError(
                f"every example of {task.question} has a text of over {LONGEST_TEXT:,} characters; "
                "for documents, use OnSections(Head())"
            )
        return kept

    def embed_examples(self, task: Task, rows: Sequence[Row], classes: Ints) -> Floats:
        """As `embed`. If most of the rows are short, those tell what is filler in the others."""
        short = [at for at, row in enumerate(rows) if not self.long_inputs(task, row)]
        if len(rows) / 2 <= len(short) < len(rows):
            self.compare_with(self.embed(task, [rows[at] for at in short]), classes[short])
        return self.embed(task, rows)

    def embed(self, task: Task, rows: Sequence[Row]) -> Floats:
        """One unit vector per readable row: the embeddings of its free texts, side by side."""
        if not self._prose:
            return np.zeros((len(rows), 0))
        texts = [row[name] or "" for row in rows for name in self._prose]
        short = [text for text in dict.fromkeys(texts) if self._fits(task, text)]
        known = dict(zip(short, self._vectors(task, short), strict=True))
        vectors = [
            known[text] if text in known else self._read(task, text).as_example(self._examples(at % len(self._prose)))
            for at, text in enumerate(texts)
        ]
        embeddings: Floats = np.array(vectors).reshape(len(rows), -1) / len(self._prose) ** 0.5
        return embeddings

    def propose(self, task: Task, rows: Sequence[Row], answer: Answer) -> list[Proposal]:
        """A proposal for each row. Those with no long text are answered together."""
        long = [self.long_inputs(task, row) for row in rows]
        short = [row for row, names in zip(rows, long, strict=True) if not names]
        answers = iter(answer(self.embed(task, short), short) if short else ())
        return [
            self._propose_long(task, row, names, answer) if names else next(answers)
            for row, names in zip(rows, long, strict=True)
        ]

    def _propose_long(self, task: Task, row: Row, names: list[str], answer: Answer) -> Proposal:
        """Each long text is judged in turn, beside the row's other inputs, and all must lead to one answer."""
        for name in names:
            if len(row[name]) > LONGEST_TEXT:
                return too_long(name, row[name])
        task = task if task.memo is not None else replace(task, memo={})
        proposals = [self._judge(task, row, name, answer) for name in names]
        if failed := next((one for one in proposals if one.failure), None):
            return failed
        if any(one.value != proposals[0].value for one in proposals):
            return declined(f"the long texts {' and '.join(names)} lead to different answers")
        least_sure = min(proposals, key=lambda one: one.confidence or 0)
        return replace(least_sure, why="; ".join(one.why for one in proposals))

    def _judge(self, task: Task, row: Row, name: str, answer: Answer) -> Proposal:
        """Answer from each window of one text. There is no vote: one that counts and disagrees stops the answer."""
        text, place = row[name], self._prose.index(name)
        long = self._read(task, text)
        examples = self._examples(place)
        assert examples

        def answers(vectors: Floats) -> list[Proposal]:
            embeddings = np.repeat(self.embed(task, [row]), len(vectors), 0)
            embeddings.reshape(len(vectors), len(self._prose), -1)[:, place] = vectors / len(self._prose) ** 0.5
            return answer(embeddings, [row] * len(vectors))

        read = list(zip(long.windows.sentences, answers(long.sentences), strict=True))
        sure = likely(examples.class_count)
        if long.is_known_whole(examples):
            # The model's confidence holds for what it was calibrated on: whole texts, or their openings.
            vector = long.whole if self._knows_whole_texts else self._vectors(task, [text])[0]
            whole, *pages = answers(np.vstack([vector, long.pages]))
            chosen = (0, len(text)), whole
            counted = [*zip(long.windows.pages, pages, strict=True), *(one for one in read if _sureness(one) >= sure)]
        else:
            is_near = examples.likeness(long.sentences) >= examples.reach
            # Labels may have taught it a class that is far from every example.
            counted = [
                one
                for one, near in zip(read, is_near, strict=True)
                if near or (_sureness(one) >= sure and (one[1].novelty or 0) <= 1)
            ]
            if not counted:
                return declined(f"no part of {name} is like the examples")
            chosen = min(counted, key=_sureness)  # the surest of many would be surer than any one text is
        if against := next((one for one in counted if one[1].value != chosen[1].value), None):
            return disagreement(name, chosen, against)
        return replace(chosen[1], why=what_was_read(name, text, long.windows, chosen[0]))

    def _examples(self, place: int) -> _Examples | None:
        """Those of the input at this place in `prose`. They are prepared when the first long text comes."""
        if self._stored and place not in self._examples_by_place:
            points, classes = self._stored
            width = len(self._encoder(["."])[0])
            self._examples_by_place[place] = _Examples(points[:, place * width : (place + 1) * width], classes)
        return self._examples_by_place.get(place)

    def _read(self, task: Task, text: str) -> _LongText:
        return _LongText(text, windows_of(text, partial(self._fits, task)), partial(self._vectors, task))

    def _fits(self, task: Task, text: str) -> bool:
        known = {} if task.memo is None else task.memo.setdefault((self._encoder.fingerprint, "fits"), {})
        if text not in known:
            known[text] = text.isspace() or fits(self._encoder, text)
        return bool(known[text])

    def _vectors(self, task: Task, texts: Sequence[str]) -> list[Floats]:
        known = {} if task.memo is None else task.memo.setdefault(self._encoder.fingerprint, {})
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._encoder(new), strict=True))
        return [known[text] for text in texts]


def _sureness(read: tuple[Span, Proposal]) -> float:
    return read[1].confidence or 0


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return unit
