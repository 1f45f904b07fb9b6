"""The default decider: it remembers labelled cases, and answers from those nearest to a new one."""

import os
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import product
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from vouchline.processors.models.columns import Column, coordinates, learn_columns, relevance
from vouchline.processors.models.encoder import DEFAULT_ENCODER, Encoder, SentenceEncoder
from vouchline.processors.models.fading import Fading, FadingNeighbours, fit_fading
from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints, Neighbours, Standing
from vouchline.processors.models.rehearsal import Rehearsed, odds_of, rehearse
from vouchline.processors.models.row_texts import RowTexts
from vouchline.processors.models.sightings import Sighter
from vouchline.processors.protocols.decider import (
    BORROWED,
    UNTRAINED,
    Lesson,
    Proposal,
    Row,
    State,
    Task,
    fingerprint_of,
    in_order,
)
from vouchline.processors.risk.logistic import chance, fit_logistic, log_odds
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import stable_name

_MAX_HELD_OUT = 3000  # training rows that are scored with themselves left out, to calibrate the confidence
_RIDGE = 0.1
_WHOLE = "whole"  # marks a digest of whole texts; version 0.1.0 embedded only their openings
_MIN_NOVELTY_ACCURACY = 0.75  # a novelty model that is less accurate would mislead the risk gate


class _HeadState(NamedTuple):
    """What training finds. The field names and their order are stored in model files."""

    options: list[Any]
    prose: list[str]
    """The inputs that are embedded as free text."""
    columns: list[Column]
    """The scales of the other inputs."""
    ridge: float
    encoder: str | None
    """The text encoder's fingerprint, if there is free text."""
    points: Floats
    classes: Ints
    """For each point, the index of its answer in `options`."""
    wrong: list[float]
    """Logistic weights for the chance that the best option is wrong."""
    novel: list[float] | None
    """Logistic weights for the odds that a row is of an unseen class. None if that cannot be told."""
    rehearsed: Rehearsed | None = None
    """None in a fit of version 0.1.0, whose risk gate judges each input alone."""
    fading: Fading | None = None
    """How labels are judged to contradict older points. None in a fit of version 0.1.0, in which nothing fades."""
    whole_texts: bool = False
    """False in a fit of version 0.1.0, which embedded only the opening of a long example."""


class Head:
    """The default decider: kernel ridge regression on the 48 labelled cases nearest to a row.

    It reads texts, numbers and categories. Once fitted it also learns from live labels, new options included,
    without a refit, and older cases fade where later labels contradict them.

    A text over 256 tokens is read whole, in windows. It gets no answer if those disagree, or if it has over 16,000
    characters.

    Args:
        encoder: The text encoder: a hub name, a folder with `model.onnx` and `tokenizer.json`, or an object that has
            a `fingerprint` and turns a list of texts into unit vectors. It is loaded only if the question reads free
            text. Use an fp32 model, because the output of an int8 model depends on the rest of its batch.
    """

    fingerprint = fingerprint_of("head", 1)
    """The same for every untrained head. A trained one has a digest of what it learned."""

    def __init__(self, encoder: str | os.PathLike[str] | Encoder = DEFAULT_ENCODER) -> None:
        self._encoder = SentenceEncoder(encoder) if isinstance(encoder, str | os.PathLike) else encoder

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Decline every row, since this head is untrained. `restore` returns one that answers."""
        return [UNTRAINED] * len(rows)

    def train(
        self, task: Task, rows: Sequence[Row], answers: Sequence[Any], *, scored_on: Sequence[int] | None = None
    ) -> State:
        """Embed the labelled rows, and calibrate confidence and novelty by leaving rows out in turn.

        Args:
            task: The question.
            rows: The inputs of the examples.
            answers: The right answer for each row.
            scored_on: The indexes of the only rows to leave out in turn, if the encoder has learned the others.

        Returns:
            The state for `restore`, as arrays and JSON values.
        """
        kept = RowTexts(self._encoder, _prose(task, learn_columns(task, rows))).readable(task, rows)
        rows, answers = [rows[at] for at in kept], [answers[at] for at in kept]
        scored_on = scored_on and np.flatnonzero(np.isin(kept, scored_on)).tolist()
        options = in_order(set(answers))
        columns = learn_columns(task, rows)
        classes = np.array([options.index(answer) for answer in answers])
        prose = _prose(task, columns)
        embeddings = RowTexts(self._encoder, prose).embed_examples(task, rows, classes).astype(np.float16)
        held_out = np.random.default_rng(0).permutation(scored_on or range(len(rows)))[:_MAX_HELD_OUT]
        points: Floats = embeddings
        ridge = _RIDGE
        if columns:
            points, ridge = _tune_columns(embeddings, columns, rows, classes, held_out[:1000])

        neighbours = Neighbours(points, classes, ridge)
        scores, signals, *_ = neighbours.score_held_out(held_out, len(options), whole_class=False)
        has_novelty = prose and len(options) > 2
        novel = _fit_novelty(neighbours, held_out, len(options), signals) if has_novelty else None
        # A tuned encoder has seen every class, so hiding one would stage no shift.
        rehearsed = novel and rehearse(points, classes, ridge, novel if task.meets_gate and not scored_on else None)
        return _HeadState(
            options=list(options),
            prose=prose,
            columns=columns,
            ridge=ridge,
            encoder=self._encoder.fingerprint if prose else None,
            points=points,
            classes=classes,
            wrong=fit_logistic(signals, np.nanargmax(scores, 1) != classes[held_out], 0.1),
            novel=novel,
            rehearsed=rehearsed or None,
            fading=fit_fading(points, classes, held_out[:1000]),
            whole_texts=True,
        )._asdict()

    def restore(self, task: Task, state: State) -> "TrainedHead":
        """Return a trained decider from the `state` that `train` returned.

        Raises:
            CatalogError: The state was trained with another text encoder.
        """
        fitted, encoder = _HeadState(**state), self._encoder
        if fitted.prose and isinstance(encoder, SentenceEncoder) and fitted.encoder == encoder.files_fingerprint:
            encoder = encoder.unconfigured()  # as it was when the examples were embedded
        if fitted.prose and fitted.encoder != encoder.fingerprint:
            raise CatalogError("it was fitted with another text encoder")
        return TrainedHead(encoder, fitted)


@stable_name("TrainedHead")
class TrainedHead:
    """A fitted `Head`. It answers, and goes on learning from labels."""

    def __init__(self, encoder: Encoder, state: _HeadState) -> None:
        self._encoder = encoder
        self._state = state
        self._options = list(state.options)  # a label may add to them
        stored = state.points, state.classes, state.ridge
        self._neighbours = FadingNeighbours(*stored, state.fading) if state.fading else Neighbours(*stored)
        self._texts = RowTexts(encoder, state.prose)
        self._texts.compare_with(state.points, state.classes, knows_whole_texts=state.whole_texts)
        examples = sha256(state.points.tobytes() + state.classes.tobytes()).hexdigest()
        self.fingerprint = fingerprint_of("head", examples, state.encoder, state.options, state.wrong)
        if state.rehearsed:
            self._sighter = Sighter(self.fingerprint, state.options, state.classes, state.rehearsed)
        if state.fading:
            self.fingerprint = fingerprint_of("head", self.fingerprint, state.fading)

    def warm(self) -> None:
        """Load the text encoder, if the question reads free text."""
        if self._state.prose:
            self._encoder(["."])

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose the best option for each row. Only options that occur among its neighbours get a score."""
        return self._texts.propose(task, rows, self._answer)

    def _answer(self, embeddings: Floats, rows: Sequence[Row]) -> list[Proposal]:
        state = self._state
        points = self._points(embeddings, rows)
        scored = self._neighbours.score(points, len(self._options))
        scores, signals, doubt, *_ = scored
        confidences = (chance(-log_odds(state.wrong, signals)) * (1 - doubt)).tolist()
        novelties = [None] * len(rows)
        if state.novel:
            novelties = np.exp(odds_of(state.novel, signals)).tolist()
        proposals = []
        for row, confidence, novelty in zip(scores.tolist(), confidences, novelties, strict=True):
            near = {option: score for option, score in zip(self._options, row, strict=True) if not isnan(score)}
            proposals.append(Proposal(max(near, key=near.__getitem__), confidence, near, novelty))
        if state.rehearsed:
            return self._sighter.add_to(proposals, points, scored)
        return proposals

    def digest(self, task: Task, row: Row) -> Any:
        """Embed a row once for all workers, as [encoder fingerprint, text inputs, base64 of the embedding, _WHOLE].

        A head that fades adds its own fingerprint, which shows that the label came after its fit.
        """
        if not self._texts.is_readable(task, row):
            return None
        embedding = self._texts.embed(task, [row]).astype("<f2")
        digest = [self._state.encoder, self._state.prose, b64encode(embedding.tobytes()).decode(), _WHOLE]
        return [*digest, self.fingerprint] if self._state.fading else digest

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        """Add each lesson as a labelled point, in place of any of the same name. None removes that point."""
        for name, lesson in lessons.items():
            if lesson is None or not self._texts.is_readable(task, lesson.row):
                self._neighbours.remove(name)
                continue
            embedding = self._embedding_of(task, lesson)
            if lesson.answer not in self._options:
                self._options.append(lesson.answer)
            point = self._points(embedding[None], [lesson.row])[0]
            self._neighbours.add(name, point, self._options.index(lesson.answer), self._standing_of(name, lesson))

    def _standing_of(self, name: str, lesson: Lesson) -> Standing:
        if name.endswith(BORROWED):
            return "borrowed"
        is_own = type(lesson.digest) is list and self.fingerprint in lesson.digest[3:]
        return "since the fit" if is_own else "of unknown age"

    def _embedding_of(self, task: Task, lesson: Lesson) -> Floats:
        """Take it from the lesson's digest, unless that was made with another encoder, other inputs or a cut text."""
        digest = lesson.digest
        is_ours = type(digest) is list and digest[:2] == [self._state.encoder, self._state.prose]
        if not is_ours or (_WHOLE not in digest[3:] and self._texts.long_inputs(task, lesson.row)):
            digest = self.digest(task, lesson.row)
        return np.frombuffer(b64decode(digest[2]), "<f2")

    def _points(self, embeddings: Floats, rows: Sequence[Row]) -> Floats:
        """Each row's text embedding, followed by its weighted coordinates in each column."""
        blocks = (column["weight"] * coordinates(column, rows) for column in self._state.columns)
        return np.hstack([embeddings, *blocks], dtype=np.float32)


def _prose(task: Task, columns: Sequence[Column]) -> list[str]:
    return [name for name in task.inputs if all(column["name"] != name for column in columns)]


def _fit_novelty(neighbours: Neighbours, held_out: Ints, class_count: int, known: Floats) -> list[float] | None:
    """Fit the odds that a row is of an unseen class. Returns None if the fit is too inaccurate to use.

    A row with its whole class hidden stands in for a novel one. `known` holds the signals of the same rows with
    only themselves hidden.
    """
    unseen = neighbours.score_held_out(held_out, class_count, whole_class=True).signals
    signals = np.concatenate([known, unseen])
    is_novel = np.repeat([False, True], len(held_out))
    weights = fit_logistic(signals, is_novel, 0.1)
    accuracy = ((log_odds(weights, signals) > 0) == is_novel).mean()
    return weights if accuracy >= _MIN_NOVELTY_ACCURACY else None


class _Setting(NamedTuple):
    """One point of the grid search. The smallest is the best."""

    error: float
    ridge: float
    weights: list[float]


def _tune_columns(
    embeddings: Floats, columns: list[Column], rows: Sequence[Row], classes: Ints, held_out: Ints
) -> tuple[Floats, float]:
    """Grid-search the column weights and the ridge for the least leave-one-out error.

    Sets each column's `weight`, and returns the weighted points and the ridge.
    """
    blocks = [coordinates(column, rows) for column in columns]
    relevances = np.array([relevance(block, classes) for block in blocks]) + 1e-6
    truth = np.eye(classes.max() + 1)[classes[held_out]]

    def points(weights: Floats) -> Floats:
        return np.hstack([embeddings, *map(np.multiply, weights, blocks)]).astype(np.float16)

    tried = []
    for power, scale, ridge in product((0, 0.25, 0.5), (0.25, 0.5, 1, 2, 4), (_RIDGE, 1.0)):
        weights = scale * relevances**power / np.linalg.norm(relevances**power)
        neighbours = Neighbours(points(weights), classes, ridge)
        scores = neighbours.score_held_out(held_out, truth.shape[1], whole_class=False).scores
        error = float(((np.nan_to_num(scores) - truth) ** 2).mean())
        tried.append(_Setting(error, ridge, weights.tolist()))
    best = min(tried)
    for column, weight in zip(columns, best.weights, strict=True):
        column["weight"] = weight
    return points(np.array(best.weights)), best.ridge
