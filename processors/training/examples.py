"""Labelled rows as cases, taken through the stages as far as a model's input."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel, create_model

from vouchline.processors.cases.case import Case
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.executor import evaluate_each
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.stages.decision import open_rules
from vouchline.processors.state.store import MemoryStore
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import to_json
from vouchline.schemas.strict_json import json_name, read_object, rewritten
from vouchline.schemas.values import now, show


class Example(NamedTuple):
    case: Case
    answers: dict[str, Any]
    """By question. A row need not answer all."""


class ExampleReader:
    """Rows are one stream, in their order, so that each sees the history that it would have seen."""

    def __init__(self, pipeline: Pipeline, id_field: str, every_extraction: bool = False) -> None:
        """With `every_extraction`, a row may also label the extracted facts that `fit` does not train."""
        self._pipeline, self._memory, self._count = pipeline, MemoryStore(), 0
        self._kinds = {one.name: one.type for one in pipeline.plan.learned} | {
            one.name: one.kind for one in pipeline.plan.trainable
        }
        if every_extraction:
            self._kinds |= {name: extraction.kind for name, extraction in pipeline.plan.extractions.items()}
        self._spellings: dict[tuple[str, str], str] = {}
        self._id = id_field if id_field in pipeline.reader.model.model_fields else None

    @property
    def columns(self) -> type[BaseModel]:
        """What a spreadsheet of examples has: the event's fields, the id optional, and the answers."""
        model, only = self._pipeline.reader.model, len(self._kinds) == 1
        fields: dict[str, Any] = dict.fromkeys(self._kinds, (str, ... if only else None))
        if self._id:
            fields[self._id] = (model.model_fields[self._id].annotation, None)
        return create_model("Example", __base__=model, **fields)

    def read(self, row: Mapping[str, Any] | bytes) -> Example:
        """An answer may stand beside an envelope, or within it."""
        pipeline, outer, answers = self._pipeline, read_object(to_json(row)), {}
        beside = {name: outer.pop(name) for name in self._kinds if name in outer}
        fields = inner if isinstance(inner := pipeline.reader.unwrapped(outer), dict) else {}
        self._count += 1
        for name, kind in self._kinds.items():
            if (given := fields.pop(name, beside.get(name))) not in (None, ""):
                try:
                    answers[name] = kind.read(given)
                    if kind.is_free_text:
                        answers[name] = self._spelt_alike(name, answers[name])
                except ValueError as error:
                    raise InvalidEvent(f"{name}: {error}") from None
        if self._id:
            field = pipeline.reader.model.model_fields[self._id]
            fields.setdefault(json_name(self._id, field), self._count if field.annotation is int else str(self._count))
        event = pipeline.reader.read(rewritten(outer), str(self._count), now())
        if event is None:
            raise InvalidEvent("its envelope reports a deletion")
        return Example(pipeline.open(event, str(self._count), self._memory), answers)

    def _spelt_alike(self, question: str, answer: str) -> str:
        """Where the examples give the options, a slip of the pen would become one."""
        folded = " ".join(normalize("NFKC", answer).casefold().split()).removesuffix(".")
        first = self._spellings.setdefault((question, folded), answer)
        if normalize("NFC", first) != normalize("NFC", answer):
            raise ValueError(f"{show(answer)} is {show(first)} in an earlier row; spell each answer one way")
        return first


def prepare(pipeline: Pipeline, examples: Sequence[Example], models: ModelRegistry) -> None:
    """Compute each question's row, wherever its hard checks would let a model be asked."""
    cases = [example.case for example in examples]
    pipeline.run(cases, ["extraction"], LiveContext(models, MemoryStore()))
    evaluate_each(pipeline.plan, cases, open_rules)
