"""`App`: a catalog with its settings, and deciding, fitting and replaying with it in process."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from vouchline.processors.catalog import manifest
from vouchline.processors.catalog.costs import cheapest
from vouchline.processors.catalog.declarations import Declarations, positive
from vouchline.processors.catalog.hints import Fit, fit
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.changes.nearest import nearest_in_time
from vouchline.processors.changes.rerun import Rerun
from vouchline.processors.dispatch.labels import typed
from vouchline.processors.explanation import Explanation, explain
from vouchline.processors.learning.examples import Example, ExampleReader
from vouchline.processors.learning.live import Live
from vouchline.processors.learning.models import Models, version_of
from vouchline.processors.learning.teaching import lesson_from
from vouchline.processors.pipeline import Pipeline
from vouchline.processors.replay import replay, ruled
from vouchline.processors.state import Memory, State
from vouchline.processors.verification import Entry, Finding
from vouchline.schemas.chain import Trace, new_case
from vouchline.schemas.envelopes import OPENERS, Envelope
from vouchline.schemas.errors import CatalogError, InvalidEvent, VouchlineError
from vouchline.schemas.events import Event, EventReader, to_json
from vouchline.schemas.framing import AvroSchema, Unframer, load_schemas
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import now, parse

if TYPE_CHECKING:
    from vouchline.processors.learning.fit import Fit as Fitted

_TOPIC_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,199}", re.ASCII)


class App(Declarations):
    """A catalog of facts, checks and questions about events of one pydantic model.

    `id`, `key` and `time` name the fields that identify an event, group its history, and date it.
    `horizon` is how long ids are remembered, and `window` the step of drift and calibration. `fitted` is the file of
    its fitted model, by default `<name>.model` beside the file that makes the app. `subject` names the field that
    says whose data an event is, and `sensitive` the fields and facts to mask: see docs/masks.md. The rest describes
    the app's topics: see docs/topics.md.
    """

    def __init__(
        self,
        name: str,
        model: type[BaseModel],
        *,
        id: str | None = None,
        key: str | None = None,
        time: str | None = None,
        subject: str | None = None,
        sensitive: Iterable[str] = (),
        horizon: timedelta = timedelta(days=7),
        window: timedelta | None = None,
        fitted: str | os.PathLike[str] | None = None,
        topic: str | None = None,
        envelope: Envelope | None = None,
        avro: AvroSchema | Sequence[AvroSchema] = (),
        output: Literal["json", "avro"] = "json",
    ) -> None:
        if not (isinstance(name, str) and _TOPIC_NAME.fullmatch(name)):
            raise CatalogError(f"the app's name {name!r} starts its topics' names: use letters, digits, . _ and -")
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise CatalogError(f"the events of {name} must be described by a pydantic model, not {model!r}")
        super().__init__(model, key)
        self.name = name
        for argument, field in (("id", id), ("key", key), ("time", time), ("subject", subject)):
            if field is not None:
                self._require_field(field, f"{argument}=")
        if time and fit(model.model_fields[time].annotation, datetime | date) is Fit.NO:
            raise CatalogError(f"time= names {time}, which must be a datetime or a date")
        if envelope not in (None, *OPENERS) or output not in ("json", "avro"):
            raise CatalogError(f"envelope= is one of {', '.join(OPENERS)}, and output= is json or avro")
        self._reading = (id or "id", key, time, envelope)
        self._subject, self._sensitive = subject, {sensitive} if isinstance(sensitive, str) else set(sensitive)
        if self._reading[0] in self._sensitive:
            raise CatalogError(f"sensitive= names {self._reading[0]}, which every decision carries as its id")
        self._horizon = positive(horizon, "horizon=") // timedelta(milliseconds=1)
        if window is None:
            by_day = time and fit(model.model_fields[time].annotation, datetime) is Fit.NO
            window = timedelta(days=1) if by_day else timedelta(minutes=1)
        self._window = positive(window, "window=") // timedelta(milliseconds=1)
        if self._window < 1000:
            raise CatalogError(f"window= must be a second or more, not {window}")
        self._topic, self._avro, self._output = topic, load_schemas(avro), output
        self._unframe = Unframer(self._avro)
        self._in_words: App | None = None
        self._memory = Memory()
        self._beside(Path(sys._getframe(1).f_globals.get("__file__") or name), fitted)
        self._fit: bytes | None = None

    def _beside(self, file: Path, fitted: str | os.PathLike[str] | None = None) -> None:
        self._file, folder, name = file, _folder_of(file).absolute(), self.name
        self._fitted, self._store = Path(fitted or folder / f"{name}.model").absolute(), folder / f"{name}.duckdb"
        self._key, self._public_key = folder / f"{name}.key", folder / f"{name}.pub"

    def for_messages(
        self,
        name: str,
        asks: Mapping[str, str | Sequence[str]],
        *,
        given: Sequence[str] = (),
        using: Mapping[str, Any] = {},
        locale: str = "en",
        encoder: Any = None,
    ) -> "App":
        """Another app, which answers these questions of free messages. See docs/documents.md.

        `asks` has the words in which people ask each. The fields that are `given` come with the message; the others
        are read from it, each by the extractors in `using`, or else by its form and its description.
        """
        from vouchline.processors.messages import for_messages

        self._in_words = for_messages(self, name, asks, given, using, locale, encoder)
        return self._in_words

    @property
    def version(self) -> str:
        """The catalog version. Like every use of the app, it raises CatalogError if the app is faulty."""
        return self._pipeline.version

    @property
    def manifest(self) -> dict[str, Any]:
        """Each part with its fingerprint and the questions that need it, and what no fingerprint covers."""
        found: dict[str, Any] = parse(self._pipeline.manifest)
        return found

    def decide(self, event: Mapping[str, Any] | BaseModel | bytes | str) -> Decision:
        """Decide one event here, with no broker. Successive calls are one stream, with one history."""
        return self._decide(event, self._memory, self._live)

    def _decide(self, event: Mapping[str, Any] | BaseModel | bytes | str, state: State, live: Live) -> Decision:
        raw, case_id = self._unframe(event) if isinstance(event, bytes) else to_json(event), new_case(0)
        read = self._pipeline.reader.read(raw, case_id, now(), event)
        if read is None:
            raise InvalidEvent("its envelope reports a deletion, so there is nothing to decide")
        return self._decide_read(read, state, live, case_id)

    def _decide_read(self, read: Event, state: State, live: Live, case_id: str = "") -> Decision:
        pipeline, case_id = self._pipeline, case_id or new_case(0)
        case = pipeline.open(read, case_id, state)
        pipeline.finish(case, live)
        return pipeline.conclude(case, now())

    def rule_on(self, decision: Decision, question: str, value: Any, *, by: str | None = None) -> Decision:
        """A person's ruling on an open question of a decision that was made in this process. Returns the revision."""
        label = typed(Label(id=decision.id, question=question, value=value, by=by), self._pipeline.plan.types)
        trace, record = ruled(self._pipeline, decision.trace, label, now())
        return Decision.of(record, self._pipeline.plan.types, trace)

    def fit(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        calibration: Iterable[Mapping[str, Any]] = (),
        holdout: Iterable[Mapping[str, Any]] = (),
        seed: int = 0,
    ) -> "Fitted":
        """Train and calibrate the learned questions, for this process. `.save()` the result to keep it.

        A row holds an event's fields and a column for each question. By default some rows calibrate.
        On the `holdout` it is compared with the model in the app's file, which a worse one may not replace.
        """
        reader, sets = self._examples(), (list[Example](), list[Example](), list[Example]())
        names = "row", "calibration row", "holdout row"
        for name, examples, given in zip(names, sets, (rows, calibration, holdout), strict=True):
            try:
                examples.extend(map(reader.read, given))
            except InvalidEvent as error:
                raise InvalidEvent(f"{name} {len(examples) + 1}: {error}") from None
        return self._fit_to(*sets, seed)

    def teach(self, decision: Decision, question: str, value: Any) -> None:
        """Give this process's models the true answer to a decision, as a label does on Kafka. None takes it back."""
        self._live.models.teach(question, decision.case, lesson_from(self._pipeline, decision.trace, question, value))

    def _examples(self) -> ExampleReader:
        if not (self._pipeline.plan.learned or self._pipeline.plan.trainable):
            raise CatalogError(f"{self.name} has nothing to fit; declare a question with .learn(reads=[...], ...)")
        return ExampleReader(self._pipeline, self._reading[0])

    def _fit_to(
        self, examples: Sequence[Example], held: Sequence[Example], holdout: Sequence[Example], seed: int
    ) -> "Fitted":
        from vouchline.processors.learning.fit import fit  # only an app that learns pays for scipy

        fitted = fit(self._pipeline, examples, held, holdout, seed, self._fitted)
        self._fit, self._fit_version = fitted.artifact, fitted.version
        if "_models" in self.__dict__:
            self._models.load(fitted.artifact)
        return fitted

    def _artifact(self) -> bytes | None:
        """The fitted model that this process would use."""
        return self._fit or (self._fitted.read_bytes() if self._fitted.exists() else None)

    @cached_property
    def _models(self) -> Models:
        models = Models(self._pipeline)
        if self._pipeline.plan.has_models and (artifact := self._artifact()):
            try:
                models.load(artifact)
            except VouchlineError as error:
                raise type(error)(f"cannot use {self._fitted}: {error}") from None
        return models

    @cached_property
    def _live(self) -> Live:
        self._models.warm(slow=False)
        return Live(self._models, self._memory)

    def replay(self, trace: Trace) -> Finding:
        """Check a trace's hashes and run it again with this app's code."""
        return self._replay(trace, None)

    def _replay(self, trace: Trace, entries: list[Entry] | None) -> Finding:
        return replay(self._pipeline, trace, entries, self._fit_version)

    @cached_property
    def _fit_version(self) -> str | None:
        return version_of(artifact) if self._pipeline.plan.learned and (artifact := self._artifact()) else None

    def explain(self, trace: Trace, *, unmasked: bool = False) -> Explanation:
        """What each answer of a case rests on, and the smallest changes of its event that would flip it."""
        story = explain(trace, unmasked, self._pipeline.manifest)
        if story.version != self.version or not story.revisions:
            return story
        fixed = [self._reading[0], *(self._reading[1:3] if self._histories else ())]
        return replace(story, flips=nearest_in_time(Rerun(self._pipeline, self._models, trace), fixed, unmasked))

    @cached_property
    def _pipeline(self) -> Pipeline:
        self.model.model_rebuild()
        limiting = [name for q in self._questions.values() for one in q._capacities for name in one.reads]
        parts = cheapest(self._parts, limiting)
        plan = Plan(self.model, parts, self._histories, self._questions.values(), self._sensitive, self._extractions)
        described = manifest.describe(self.name, self.model, self._reading, plan)
        reader = EventReader(self.model, *self._reading, self._sensitive)
        return Pipeline(self.name, reader, plan, described, self._horizon)

    def _changed(self) -> None:
        for made in ("_pipeline", "_models", "_live", "_fit_version"):
            self.__dict__.pop(made, None)


def _folder_of(file: Path) -> Path:
    """An installed package is no place for a user's data."""
    return file.parent if "site-packages" not in file.parts else Path.cwd()
