"""The learned head: a memory of labelled cases, over text, numbers and categories."""

import os
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import product
from math import isnan
from typing import Any

import numpy as np

from vouchline.processors.models import columns
from vouchline.processors.models.encoder import DEFAULT_ENCODER, Encoder, SentenceEncoder
from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints, Neighbours
from vouchline.processors.protocols.decider import (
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

_PROBES = 3000
_RIDGE = 0.1
_TELLS_APART = 0.75  # the accuracy, on known against novel, under which a novelty would mislead the gate


class Head:
    """`encoder` is a hub name or a folder with `model.onnx` and `tokenizer.json`. It is loaded only for text."""

    def __init__(self, encoder: str | os.PathLike[str] | Encoder = DEFAULT_ENCODER) -> None:
        self._encoder = SentenceEncoder(encoder) if isinstance(encoder, str | os.PathLike) else encoder

    fingerprint = fingerprint_of("head", 1)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [UNTRAINED] * len(rows)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        options, table = in_order(set(answers)), columns.survey(task, rows)
        classes = np.array([options.index(answer) for answer in answers])
        prose = [name for name in task.inputs if all(column["name"] != name for column in table)]
        words = _embed(self._encoder, task, prose, rows).astype(np.float16)
        probes = np.random.default_rng(0).permutation(len(rows))[:_PROBES]
        points, ridge = _weigh(words, table, rows, classes, probes[:1000]) if table else (words, _RIDGE)

        memory = Neighbours(points, classes, ridge)
        scores, known = memory.score_own(probes, len(options), False)
        state = {"options": list(options), "prose": prose, "columns": table, "ridge": ridge}
        state |= {"encoder": self._encoder.fingerprint if prose else None, "points": points, "classes": classes}
        state["wrong"] = fit_logistic(known, np.nanargmax(scores, 1) != classes[probes], 0.1)
        state["novel"] = None
        if prose and len(options) > 2:
            signs = np.concatenate([known, memory.score_own(probes, len(options), True)[1]])
            novel = np.repeat([False, True], len(probes))
            weights = fit_logistic(signs, novel, 0.1)
            state["novel"] = weights if ((log_odds(weights, signs) > 0) == novel).mean() >= _TELLS_APART else None
        return state

    def restore(self, task: Task, state: State) -> "TrainedHead":
        if state["prose"] and state["encoder"] != self._encoder.fingerprint:
            raise CatalogError("it was fitted with another text encoder")
        return TrainedHead(self._encoder, state)


@stable_name("TrainedHead")
class TrainedHead:
    def __init__(self, encoder: Encoder, state: State) -> None:
        self._encoder, self._state, self._options = encoder, state, list(state["options"])
        self._memory = Neighbours(state["points"], state["classes"], state["ridge"])
        held = sha256(state["points"].tobytes() + state["classes"].tobytes()).hexdigest()
        self.fingerprint = fingerprint_of("head", held, state["encoder"], state["options"], state["wrong"])

    def warm(self) -> None:
        if self._state["prose"]:
            self._encoder(["."])

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        if not rows:
            return []
        state = self._state
        points = self._points(_embed(self._encoder, task, state["prose"], rows), rows)
        scores, signs = self._memory.score(points, len(self._options))
        right = chance(-log_odds(state["wrong"], signs)).tolist()
        novel = np.exp(log_odds(state["novel"], signs).clip(-12, 4)).tolist() if state["novel"] else [None] * len(rows)
        proposals = []
        for row, confidence, novelty in zip(scores.tolist(), right, novel, strict=True):
            near = {option: score for option, score in zip(self._options, row, strict=True) if not isnan(score)}
            proposals.append(Proposal(max(near, key=near.__getitem__), confidence, near, novelty))
        return proposals

    def digest(self, task: Task, row: Row) -> Any:
        words = _embed(self._encoder, task, self._state["prose"], [row]).astype("<f2")
        return [self._state["encoder"], self._state["prose"], b64encode(words.tobytes()).decode()]

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        for name, lesson in lessons.items():
            if lesson is None:
                self._memory.remove(name)
                continue
            fits = type(lesson.digest) is list and lesson.digest[:2] == [self._state["encoder"], self._state["prose"]]
            words = np.frombuffer(b64decode((lesson.digest if fits else self.digest(task, lesson.row))[2]), "<f2")
            if lesson.answer not in self._options:
                self._options.append(lesson.answer)
            self._memory.add(name, self._points(words[None], [lesson.row])[0], self._options.index(lesson.answer))

    def _points(self, words: Floats, rows: Sequence[Row]) -> Floats:
        table = (column["weight"] * columns.place(column, rows) for column in self._state["columns"])
        return np.hstack([words, *table], dtype=np.float32)


def _embed(encoder: Encoder, task: Task, prose: Sequence[str], rows: Sequence[Row]) -> Floats:
    if not prose:
        return np.zeros((len(rows), 0))
    texts = [row[name] or "" for row in rows for name in prose]
    known = {} if task.memo is None else task.memo.setdefault(encoder.fingerprint, {})
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        known.update(zip(new, encoder(new), strict=True))
    vectors: Floats = np.array([known[text] for text in texts]).reshape(len(rows), -1) / len(prose) ** 0.5
    return vectors


def _weigh(
    words: Floats, table: list[columns.Column], rows: Sequence[Row], classes: Ints, probes: Ints
) -> tuple[Floats, float]:
    """Give the columns the weights, and find the ridge, under which rows are best told from their neighbours."""
    blocks = [columns.place(column, rows) for column in table]
    relevant = np.array([columns.relevance(block, classes) for block in blocks]) + 1e-6
    truth, tried = np.eye(classes.max() + 1)[classes[probes]], []

    def points(weights: Floats) -> Floats:
        return np.hstack([words, *map(np.multiply, weights, blocks)]).astype(np.float16)

    for power, scale, ridge in product((0, 0.25, 0.5), (0.25, 0.5, 1, 2, 4), (_RIDGE, 1.0)):
        weights = scale * relevant**power / np.linalg.norm(relevant**power)
        scores, _ = Neighbours(points(weights), classes, ridge).score_own(probes, truth.shape[1], False)
        tried.append((float(((np.nan_to_num(scores) - truth) ** 2).mean()), ridge, weights.tolist()))
    _, ridge, best = min(tried)
    for column, weight in zip(table, best, strict=True):
        column["weight"] = weight
    return points(np.array(best)), ridge
