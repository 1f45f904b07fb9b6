"""Reading labelled rows as cases, and taking them through the stages as far as a model's input."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel, Field, create_model

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.catalog.waves import in_waves, narrowed
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.ordering.in_memory import LocalStream
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.processors.execution.executor import evaluate_each
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.stages.check import judge
from vouchline.processors.stages.decision import open_rules
from vouchline.processors.stages.extraction import extract
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.tables.joins import Tables
from vouchline.processors.training.label_columns import label_columns, take_present_labels
from vouchline.processors.training.past_answers import PastAnswers
from vouchline.processors.training.unlabelled import uses_unlabelled
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import Event, to_json
from vouchline.schemas.field_paths import given_at, hint_at, json_spellings, root_of
from vouchline.schemas.strict_json import json_name, read_object, rewritten
from vouchline.schemas.unions import NONE, members
from vouchline.schemas.values import now, show


class Example(NamedTuple):
    """A row's event, opened as a case, with the row's answers."""

    case: Case
    answers: dict[str, Any]
    """By question. A row need not answer all."""


class Row(NamedTuple):
    """A row that has been read, and is not counted yet."""

    event: Event
    answers: dict[str, Any]
    number: int
    """Among all rows that its reader has read."""


class Labelled(NamedTuple):
    """A case with the true answer to one question."""

    case: Case
    answer: Any


def labelled(question: PlannedQuestion, examples: Sequence[Example]) -> list[Labelled]:
    """Those of the prepared examples that have an answer to the question, and reach its model."""
    return [
        Labelled(case, answers[question.name])
        for case, answers in examples
        if question.name in answers and question.rule.name in case.facts
    ]


def is_stored(case: Case) -> bool:
    """Whether an example is a case of the running app, and not a row of a file."""
    return case.rerun is not None


def has_own_id(case: Case) -> bool:
    """Whether an example's id names an event. A row that has none gets its number."""
    return case.id != f"0-{case.event_id}"


class ExampleReader:
    """Reads rows as one stream, in their order, so that each has the aggregates that it would have had live."""

    def __init__(self, app: CompiledApp, tables: Tables, every_extraction: bool = False) -> None:
        """With `every_extraction`, a row may also label the extracted facts that `fit` does not train."""
        self._app = app
        self._pipeline = pipeline = app.pipeline
        self._stream = LocalStream(tables)
        self._count = 0
        self._kinds = {question.name: question.type for question in pipeline.plan.learned}
        self._kinds |= {extraction.name: extraction.kind for extraction in pipeline.plan.trainable}
        if every_extraction:
            self._kinds |= {name: extraction.kind for name, extraction in pipeline.plan.extractions.items()}
        self._kinds |= {name: app.plan.types[name] for name in sorted(app.plan.counted_outcomes)}
        self._spellings: dict[tuple[str, str], str] = {}
        self._id = app.event.id if root_of(app.event.id) in pipeline.reader.model.model_fields else None
        self._id_places = json_spellings(pipeline.reader.model, app.event.id)

    @property
    def label_types(self) -> dict[str, AnswerType]:
        """By question or extracted fact that a row may label, its type."""
        return self._kinds

    @property
    def columns(self) -> type[BaseModel]:
        """A model of a spreadsheet of examples: the event's fields, with the id optional, and the answers."""
        model = self._pipeline.reader.model
        columns = label_columns(self._pipeline.plan, self._kinds)
        is_required = len(columns) == 1 and not any(map(uses_unlabelled, self._pipeline.plan.learned))
        default = ... if is_required else None
        fields: dict[str, Any] = dict.fromkeys(columns, (str, default))
        if self._id:
            field = model.model_fields[root_of(self._id)]
            fields[root_of(self._id)] = (field.annotation, Field(None, validation_alias=field.validation_alias))
        return create_model("Example", __base__=model, **fields)

    def read(self, row: Mapping[str, Any] | bytes) -> Example:
        """Read the next row and count it, or raise InvalidEvent."""
        return self.open(self.parse(row))

    def parse(self, row: Mapping[str, Any] | bytes) -> Row:
        """Read a row, or raise InvalidEvent. If events have an envelope, answers may be inside or beside it."""
        pipeline = self._pipeline
        outer = read_object(to_json(row))
        self._count += 1
        labels = take_present_labels(pipeline.plan, pipeline.reader, outer, self._kinds)
        answers = {name: self._read_answer(name, given) for name, given in labels.items()}
        unwrapped = pipeline.reader.unwrapped(outer)
        fields = unwrapped if isinstance(unwrapped, dict) else {}
        if fields and pipeline.reader.upcaster:  # an older row may have its id under another name
            present = read_object(pipeline.reader.upcast(rewritten(fields)))
            fields.clear()
            fields.update(present)
        if self._id and "." in self._id:
            self._number_nested(fields, self._id)
        elif self._id:
            field = pipeline.reader.model.model_fields[self._id]
            fields.setdefault(json_name(self._id, field), self._count if field.annotation is int else str(self._count))
        event = pipeline.reader.read(rewritten(outer), str(self._count), now())
        if event is None:
            raise InvalidEvent("its envelope reports a deletion")
        return Row(event, answers, self._count)

    def open(self, row: Row) -> Example:
        """Open the row's case, and then count its answers and its labels for the rows after it."""
        event, answers, number = row
        case = self._stream.open(self._app, event, f"0-{number}")
        if any(awaited.source == "answer" for awaited in case.awaited):
            self._stream.settle(self._app, case, self._past_answers.of(case, answers))
        case.awaited = ()
        self._stream.count_outcomes(self._app, event.id, case.id, answers)
        return Example(case, answers)

    @cached_property
    def _past_answers(self) -> PastAnswers:
        return PastAnswers(self._app)

    def _number_nested(self, fields: dict[str, Any], path: str) -> None:
        """Give a row that lacks its nested id its number as one, adding the model that holds it if that is required."""
        if given_at(fields, self._id_places) not in (None, ""):
            return
        hint = hint_at(self._pipeline.plan.fields, path)
        number = self._count if int in members(hint) else str(self._count)
        for *outer, last in self._id_places:
            holder = given_at(fields, [tuple(outer)])
            if isinstance(holder, dict):
                holder[last] = number
                return
        if NONE not in members(hint):
            *outer, last = self._id_places[0]
            holder = fields
            with suppress(AttributeError, TypeError):  # the reader will say what is wrong with it
                for key in outer:
                    holder = holder.setdefault(str(key), {})
                holder[last] = number

    def _read_answer(self, name: str, given: Any) -> Any:
        kind = self._kinds[name]
        try:
            answer = kind.read(given)
            return self._spelt_alike(name, answer) if kind.is_free_text else answer
        except ValueError as error:
            raise InvalidEvent(f"{name}: {error}") from None

    def _spelt_alike(self, question: str, answer: str) -> str:
        """Refuse a second spelling of an answer: the examples define the options, so it would become another one."""
        folded = " ".join(normalize("NFKC", answer).casefold().split()).removesuffix(".")
        first = self._spellings.setdefault((question, folded), answer)
        if normalize("NFC", first) != normalize("NFC", answer):
            raise ValueError(f"{show(answer)} is {show(first)} in an earlier row; spell each answer one way")
        return first


def prepare(pipeline: Pipeline, examples: Sequence[Example], models: ModelRegistry) -> None:
    """Compute each learned question's input row, wherever its hard checks would let the model be asked.

    Where it reads another model's answer, the row's label stands in for that. So its promise is given a right input.
    """
    plan, cases = pipeline.plan, [example.case for example in examples]
    context = LiveContext(models, MemoryStore())
    for names in in_waves(plan, plan.types):
        wave = narrowed(plan, names)
        extract(wave, cases, context)
        evaluate_each(wave, cases, open_rules)
        read = [name for name in names if name in plan.read_answers]
        if ruled := [name for name in read if not plan.by_name[name].learns]:
            judge(narrowed(plan, ruled), cases, context)
        for case, answers in examples:
            for name in read:
                give_as_fact(plan, case, name, case.verdicts[name].value if name in ruled else answers.get(name))
