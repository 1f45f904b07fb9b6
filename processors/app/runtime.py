"""An app at work in this process: its compiled form, its fitted model, and the stream that `decide` keeps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from vouchline.processors.audit.explain import Explanation, explain
from vouchline.processors.audit.replay import replay, ruled
from vouchline.processors.audit.verify import ChainEntry, Finding
from vouchline.processors.changes.counterfactuals import nearest_in_time
from vouchline.processors.changes.rerun import Rerun
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.labels import typed
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.learning.registry import ModelRegistry, version_of
from vouchline.processors.state.store import KeyValueStore, MemoryStore
from vouchline.processors.training.examples import Example, ExampleReader
from vouchline.processors.training.online_labels import lesson_from
from vouchline.schemas.chain import Trace, new_case
from vouchline.schemas.errors import CatalogError, InvalidEvent, VouchlineError
from vouchline.schemas.events import Event, to_json
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import now

if TYPE_CHECKING:
    from vouchline.processors.training.fit_app import Fit


class AppRuntime:
    """Everything is made on first use. `compile` checks the app's declarations as they stand then."""

    def __init__(self, compile: Callable[[], CompiledApp]) -> None:
        self._compile = compile
        self._artifact: bytes | None = None
        self.state = MemoryStore()
        self.for_messages: AppRuntime | None = None
        """The app that answers the same questions from free messages, if there is one."""

    def invalidate(self) -> None:
        """Drop all that was made from the declarations, which have changed. The state and the fit stay."""
        for made in ("compiled", "models", "context", "_fit_version"):
            self.__dict__.pop(made, None)

    @cached_property
    def compiled(self) -> CompiledApp:
        return self._compile()

    @property
    def artifact(self) -> bytes | None:
        """The fitted model in use: the one that was fitted or chosen in this process, or else the app's file."""
        file = self.compiled.files.model
        return self._artifact or (file.read_bytes() if file.exists() else None)

    def use_model(self, artifact: bytes) -> None:
        """Decide with this fitted model, in place of the app's file."""
        self._artifact, self._fit_version = artifact, version_of(artifact)
        if "models" in self.__dict__:
            self.models.load(artifact)

    @cached_property
    def models(self) -> ModelRegistry:
        models = ModelRegistry(self.compiled.plan, self.compiled.manifest)
        if self.compiled.plan.has_models and (artifact := self.artifact):
            try:
                models.load(artifact)
            except VouchlineError as error:
                raise type(error)(f"cannot use {self.compiled.files.model}: {error}") from None
        return models

    @cached_property
    def context(self) -> LiveContext:
        self.models.warm(slow=False)
        return LiveContext(self.models, self.state, self.compiled.horizon)

    @cached_property
    def _fit_version(self) -> str | None:
        return version_of(artifact) if self.compiled.plan.learned and (artifact := self.artifact) else None

    def decide(
        self, event: Mapping[str, Any] | BaseModel | bytes | str, state: KeyValueStore, live: LiveContext
    ) -> Decision:
        raw, case_id = self.compiled.unframe(event) if isinstance(event, bytes) else to_json(event), new_case(0)
        read = self.compiled.pipeline.reader.read(raw, case_id, now(), event)
        if read is None:
            raise InvalidEvent("its envelope reports a deletion, so there is nothing to decide")
        return self.decide_read(read, state, live, case_id)

    def decide_read(self, read: Event, state: KeyValueStore, live: LiveContext, case_id: str = "") -> Decision:
        pipeline, case_id = self.compiled.pipeline, case_id or new_case(0)
        case = pipeline.open(read, case_id, state)
        pipeline.finish(case, live)
        return pipeline.conclude(case, now())

    def rule_on(self, decision: Decision, question: str, value: Any, by: str | None) -> Decision:
        label = typed(Label(id=decision.id, question=question, value=value, by=by), self.compiled.pipeline.plan.types)
        trace, record = ruled(self.compiled.pipeline, decision.trace, label, now())
        return Decision.of(record, self.compiled.pipeline.plan.types, trace)

    def teach(self, decision: Decision, question: str, value: Any) -> None:
        self.models.teach(question, decision.case, lesson_from(self.compiled.pipeline, decision.trace, question, value))

    def example_reader(self) -> ExampleReader:
        """Reads labelled rows. Raises CatalogError if the app has nothing to fit."""
        app = self.compiled
        if not (app.plan.learned or app.plan.trainable):
            raise CatalogError(f"{app.name} has nothing to fit; declare a question with .learn(reads=[...], ...)")
        return ExampleReader(app.pipeline, app.event.id)

    def fit(
        self, examples: Sequence[Example], calibration: Sequence[Example], holdout: Sequence[Example], seed: int
    ) -> "Fit":
        """Fit the app's models, and decide with them from here on."""
        from vouchline.processors.training.fit_app import fit  # only an app that learns pays for scipy

        fitted = fit(self.compiled.pipeline, examples, calibration, holdout, seed, self.compiled.files.model)
        self.use_model(fitted.artifact)
        return fitted

    def replay(self, trace: Trace, entries: list[ChainEntry] | None = None) -> Finding:
        """Run a stored case again. `entries` are the trace's, if the caller has read them already."""
        return replay(self.compiled.pipeline, trace, entries, self._fit_version)

    def explain(self, trace: Trace, unmasked: bool) -> Explanation:
        """Explain a case. Only one that this catalog decided is searched for changes that would flip it."""
        app = self.compiled
        story = explain(trace, unmasked, app.manifest)
        if story.version != app.version or not story.revisions:
            return story
        # With another key or time it would have had another history, which the trace does not hold.
        fixed = [app.event.id, app.event.key, app.event.time] if app.plan.histories else [app.event.id]
        return replace(story, flips=nearest_in_time(Rerun(app.pipeline, self.models, trace), fixed, unmasked))
