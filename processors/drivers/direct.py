"""The driver behind `App.decide`: one event in, its decision out, with state in memory."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from vouchline.processors.cases.course import Course
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.ordering.in_memory import LocalStream
from vouchline.processors.learning.local_themes import LocalThemes
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.state.store import KeyValueStore
from vouchline.processors.telemetry.spans import decision_span, exporter_of
from vouchline.schemas.chain import new_case
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import to_json
from vouchline.schemas.records import Decision
from vouchline.schemas.values import now, show


class DirectDriver:
    """The caller holds each decision, so no repeat is skipped and no timer is set.

    All that is left of the engine is its pipeline, which this runs straight through. Threads may share one.
    """

    def __init__(self, app: CompiledApp, models: ModelRegistry, state: KeyValueStore, stream: LocalStream) -> None:
        self._unframe = app.unframe
        self._pipeline = app.pipeline
        self._app = app
        self._stream = stream
        self.context = LiveContext(models, state, app.horizon)
        self.themes = LocalThemes(app.plan, models)

    def decide(
        self,
        event: Mapping[str, Any] | BaseModel | bytes | str,
        only: str | Iterable[str] = (),
        context: LiveContext | None = None,
        on_counted: Callable[[], None] | None = None,
    ) -> Decision:
        """`context` replaces the shared one. For `on_counted`, see `LocalStream.decide`."""
        pipeline, case_id, at = self._pipeline, new_case(0), now()
        sent = to_json(event)
        raw = self._unframe(sent) if self._app.avro_schemas or isinstance(event, bytes) else sent
        read = pipeline.reader.read(raw, case_id, at, event if raw is sent else None)
        if read is None:
            raise InvalidEvent("its envelope reports a deletion, so there is nothing to decide")
        course = self.asking(only) if only else None
        case = self._stream.decide(self._app, read, case_id, context or self.context, {}, course, on_counted)
        if case.model_runs:
            self.themes.note(case)
        if case.timing:
            span = decision_span(pipeline.app, pipeline.version, case.id, case.answers, case.timing)
            exporter_of(pipeline.app).send([span])
        return pipeline.conclude(case, now())

    def asking(self, only: str | Iterable[str]) -> Course:
        """The course of a case that is asked only these questions. Raises InvalidEvent if one is none."""
        names, questions = [only] if isinstance(only, str) else list(only), self._pipeline.plan.types
        for name in names:
            if name not in questions:
                raise InvalidEvent(f"the app has no question {show(name)}; it has {', '.join(questions)}")
        return Course(only=names)
