"""`App`: a catalog with its settings, and deciding, fitting and replaying with it in process."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from vouchline.processors.app.cheapest_producers import with_cheapest_producers
from vouchline.processors.app.declarations import Declarations, positive
from vouchline.processors.app.hashed_state import hashed_state
from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.audit.explain import Explanation
from vouchline.processors.audit.verify import Finding
from vouchline.processors.catalog import manifest
from vouchline.processors.catalog.planner import make_plan
from vouchline.processors.engine.compiled_app import AppFiles, CompiledApp, EventSpec
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.introspection.type_hints import Fit, fit
from vouchline.processors.training.examples import Example
from vouchline.schemas.chain import Trace
from vouchline.schemas.envelopes import OPENERS, Envelope
from vouchline.schemas.errors import CatalogError, InvalidEvent
from vouchline.schemas.events import EventReader
from vouchline.schemas.framing import AvroSchema, Unframer, load_schemas
from vouchline.schemas.records import Decision
from vouchline.schemas.values import parse

if TYPE_CHECKING:
    from vouchline.processors.training.fit_app import Fit as Fitted

_TOPIC_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,199}", re.ASCII)


class App(Declarations):
    """A catalog of facts, checks and questions about events of one pydantic model.

    `id`, `key` and `time` name the fields that identify an event, group its history, and date it.
    `horizon` is how long ids are remembered, and `window` the step of drift and calibration. `fitted` is the file of
    its fitted model, by default `<name>.model` beside the file that makes the app. `subject` names the field that
    says whose data an event is, and `sensitive` the fields and facts to mask:
    see docs/guides/mask-sensitive-values.md. The rest describes
    the app's topics: see docs/reference/topics.md.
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
        self._event = EventSpec(id or "id", key, time, envelope)
        self._subject, self._sensitive = subject, {sensitive} if isinstance(sensitive, str) else set(sensitive)
        if self._event.id in self._sensitive:
            raise CatalogError(f"sensitive= names {self._event.id}, which every decision carries as its id")
        self._horizon = positive(horizon, "horizon=") // timedelta(milliseconds=1)
        if window is None:
            by_day = time and fit(model.model_fields[time].annotation, datetime) is Fit.NO
            window = timedelta(days=1) if by_day else timedelta(minutes=1)
        self._window = positive(window, "window=") // timedelta(milliseconds=1)
        if self._window < 1000:
            raise CatalogError(f"window= must be a second or more, not {window}")
        self._topic, self._avro, self._output = topic, load_schemas(avro), output
        self._runtime = AppRuntime(self._compile)
        self._beside(Path(sys._getframe(1).f_globals.get("__file__") or name), fitted)

    def _beside(self, file: Path, fitted: str | os.PathLike[str] | None = None) -> None:
        """Keep the app's files beside `file`, which makes it."""
        folder = _folder_of(file).absolute()
        self._files = AppFiles(
            source=file,
            model=Path(fitted or folder / f"{self.name}.model").absolute(),
            store=folder / f"{self.name}.duckdb",
            journal=folder / f"{self.name}.journal",
            notary_key=folder / f"{self.name}.key",
            public_key=folder / f"{self.name}.pub",
        )

    def __hashed_state__(self) -> dict[str, Any]:
        return hashed_state(self, own=vars(App(self.name, self.model)))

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
        """Another app, which answers these questions of free messages. See docs/guides/read-documents.md.

        `asks` has the words in which people ask each. The fields that are `given` come with the message; the others
        are read from it, each by the extractors in `using`, or else by its form and its description.
        """
        from vouchline.processors.app.free_text import MessageCatalog  # it loads the readers of dates and numbers

        messages = MessageCatalog(compiled(self), self._catalog_builder.snapshot(self._sensitive), asks, given, using)
        made = App(name, messages.model, key="follows", subject=messages.subject, sensitive=messages.sensitive)
        made.knowledge = self.knowledge
        made._beside(self._files.source)
        messages.declare(made._catalog_builder, locale, encoder)
        self._runtime.for_messages = runtime(made)
        return made

    @property
    def version(self) -> str:
        """The catalog version. Like every use of the app, it raises CatalogError if the app is faulty."""
        return compiled(self).pipeline.version

    @property
    def manifest(self) -> dict[str, Any]:
        """Each part with its fingerprint and the questions that need it, and what no fingerprint covers."""
        found: dict[str, Any] = parse(compiled(self).pipeline.manifest)
        return found

    def decide(self, event: Mapping[str, Any] | BaseModel | bytes | str) -> Decision:
        """Decide one event here, with no broker. Successive calls are one stream, with one history."""
        return self._runtime.decide(event, self._runtime.state, self._runtime.context)

    def rule_on(self, decision: Decision, question: str, value: Any, *, by: str | None = None) -> Decision:
        """A person's ruling on an open question of a decision that was made in this process. Returns the revision."""
        return self._runtime.rule_on(decision, question, value, by)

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
        reader, sets = self._runtime.example_reader(), (list[Example](), list[Example](), list[Example]())
        names = "row", "calibration row", "holdout row"
        for name, examples, given in zip(names, sets, (rows, calibration, holdout), strict=True):
            try:
                examples.extend(map(reader.read, given))
            except InvalidEvent as error:
                raise InvalidEvent(f"{name} {len(examples) + 1}: {error}") from None
        return self._runtime.fit(*sets, seed)

    def teach(self, decision: Decision, question: str, value: Any) -> None:
        """Give this process's models the true answer to a decision, as a label does on Kafka. None takes it back."""
        self._runtime.teach(decision, question, value)

    def replay(self, trace: Trace) -> Finding:
        """Check a trace's hashes and run it again with this app's code."""
        return self._runtime.replay(trace)

    def explain(self, trace: Trace, *, unmasked: bool = False) -> Explanation:
        """What each answer of a case rests on, and the smallest changes of its event that would flip it."""
        return self._runtime.explain(trace, unmasked)

    def _compile(self) -> CompiledApp:
        self.model.model_rebuild()
        plan = make_plan(with_cheapest_producers(self._catalog_builder.snapshot(self._sensitive)))
        described = manifest.describe(self.name, self.model, tuple(self._event), plan)
        reader = EventReader(self.model, *self._event, self._sensitive)
        return CompiledApp(
            name=self.name,
            model=self.model,
            event=self._event,
            subject=self._subject,
            horizon=self._horizon,
            window=self._window,
            events_topic=self._topic,
            avro_schemas=self._avro,
            unframe=Unframer(self._avro),
            output=self._output,
            files=self._files,
            knowledge=self.knowledge,
            pipeline=Pipeline(self.name, reader, plan, described, self._horizon),
        )

    def _changed(self) -> None:
        self._runtime.invalidate()


def runtime(app: App) -> AppRuntime:
    """The app as it runs in this process. It is no method, because every method of `App` is public for good."""
    return app._runtime


def compiled(app: App) -> CompiledApp:
    """The app, checked and frozen. Raises CatalogError if it is faulty."""
    return runtime(app).compiled


def _folder_of(file: Path) -> Path:
    """An installed package is no place for a user's data."""
    return file.parent if "site-packages" not in file.parts else Path.cwd()
