"""An app at work in this process: its compiled form, its fitted model, and the stream that `decide` keeps."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vouchline.processors.app.batches import Batches
from vouchline.processors.app.cells import Cells
from vouchline.processors.app.given_rows import GivenRows, label_shape
from vouchline.processors.app.row_values import Shape, plain_value
from vouchline.processors.app.saved_versions import SavedVersions
from vouchline.processors.audit.explain import Explanation, explain
from vouchline.processors.audit.older_secrets import masking_manifest
from vouchline.processors.audit.replay import replay_under
from vouchline.processors.audit.verify import ChainEntry, Finding
from vouchline.processors.catalog.tables import Table
from vouchline.processors.changes.counterfactuals import nearest_in_time
from vouchline.processors.changes.diff import Differ
from vouchline.processors.changes.effect import with_effect
from vouchline.processors.changes.rerun import RecordedModels, Rerun
from vouchline.processors.drivers.awaitable import AwaitableDriver
from vouchline.processors.drivers.direct import DirectDriver
from vouchline.processors.drivers.stored_cases import rule_on
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.decoding import with_typed_value
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.ordering.in_memory import LocalStream
from vouchline.processors.learning.registry import ModelRegistry, version_of
from vouchline.processors.state.partitioned import SinglePartition
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.tables.in_memory import MemoryTables
from vouchline.processors.tables.rows import RowReader
from vouchline.processors.training.example_sets import ExampleSets
from vouchline.processors.training.examples import ExampleReader
from vouchline.processors.training.label_columns import label_columns
from vouchline.processors.training.online_labels import lesson_from
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import CatalogError, VouchlineError
from vouchline.schemas.records import Decision, Label

if TYPE_CHECKING:
    from vouchline.processors.training.fit_app import Fit

_KEY = Shape(int | str | dict[str, int | str])


class AppRuntime:
    """Everything is made on first use. `compile` checks the app's declarations as they stand then."""

    def __init__(self, compile: Callable[..., CompiledApp]) -> None:
        self._compile = compile
        self._artifact: bytes | None = None
        self.state = MemoryStore()
        self.tables = MemoryTables()
        self.stream = LocalStream(self.tables)
        self.awaitable = AwaitableDriver(lambda: self.driver)
        self.batches = Batches(self)
        self._cells = Cells()
        self._row_readers: dict[str, tuple[Table, GivenRows, RowReader]] = {}
        self.for_messages: AppRuntime | None = None
        """The app that answers the same questions from free messages, if there is one."""

    def invalidate(self, but: Collection[str] = ()) -> None:
        """Drop all that was made from the declarations, which have changed. The state and the fit stay."""
        for made in ("compiled", "models", "driver", "engine", "fit_version", "_differ", "_events", "versions"):
            if made not in but:
                self.__dict__.pop(made, None)

    def refresh(self) -> None:
        """In a notebook, notice that a cell has changed a function or a constant that a part uses."""
        if self._cells.is_again("use") and "compiled" in self.__dict__:
            with suppress(CatalogError):  # its next use will say so
                if self._compile().version == self.compiled.version:
                    return
            self.invalidate()

    def next_event(self, given: Any) -> Any:
        """An event that `App.decide` was given, as the driver takes it."""
        if self._cells.exist:
            self.refresh()
        self.batches.last = None
        return self._events.one(given)

    @cached_property
    def _events(self) -> GivenRows:
        return self.given_rows({})

    def given_rows(self, labels: Mapping[str, AnswerType]) -> GivenRows:
        """Reads the app's events from frames, with columns for these labels."""
        app = self.compiled
        columns = {column: labels[name] for column, name in label_columns(app.plan, labels).items()}
        older = app.reader.upcaster.names if app.reader.upcaster else ()
        return GivenRows(
            app.model, app.reader.hidden, columns, has_envelope=bool(app.event.envelope), older_names=older
        )

    def plain_answer(self, question: str, value: Any) -> Any:
        """An answer that may be a cell of a frame."""
        kind = self.compiled.plan.types.get(question)
        return plain_value(value, label_shape(kind)) if kind else value

    @cached_property
    def compiled(self) -> CompiledApp:
        return self._compile()

    def with_tables(self, contents: Mapping[str, bytes]) -> CompiledApp:
        """The app as it would be if its decision tables' files had these contents, by question. Raises CatalogError."""
        return self._compile(contents)

    def take_over(self, app: CompiledApp) -> None:
        """Go on as an app that `with_tables` made. The models stay, with what they have learned."""
        self.compiled, self.versions = app, self.versions.followed_by(app)
        self.invalidate(but=("compiled", "versions", "models"))

    @cached_property
    def versions(self) -> SavedVersions:
        return SavedVersions(self.compiled, self.with_tables, lambda: self.fit_version)

    @property
    def artifact(self) -> bytes | None:
        """The fitted model in use: the one that was fitted or chosen in this process, or else the app's file."""
        file = self.compiled.files.model
        return self._artifact or (file.read_bytes() if file.exists() else None)

    def use_model(self, artifact: bytes) -> None:
        """Decide with this fitted model, in place of the app's file."""
        self._artifact, self.fit_version = artifact, version_of(artifact)
        self.__dict__.pop("_differ", None)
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
    def fit_version(self) -> str | None:
        return version_of(artifact) if self.compiled.plan.learned and (artifact := self.artifact) else None

    @cached_property
    def driver(self) -> DirectDriver:
        """What `App.decide` runs on. A missing model shows here, and not at an event."""
        self.models.warm(slow=False)
        return DirectDriver(self.compiled, self.models, self.state, self.stream)

    @cached_property
    def engine(self) -> Engine:
        """An engine for a driver with no broker. It shares this process's models."""
        self.models.warm(slow=False)
        return Engine(self.compiled, self.models, SinglePartition(), tables=self.tables)

    def put(self, table: Table, sensitive: Collection[str], key: Any, row: Any, at: int | None) -> None:
        """Put a version of a row into a table. It compiles nothing, so an app may do it among its declarations."""
        made = self._row_readers.get(table.name)
        if made is None or made[0] is not table:  # a notebook may declare it again
            rows = GivenRows(table.model, has_envelope=bool(table.envelope))
            made = self._row_readers[table.name] = table, rows, RowReader(table, sensitive)
        _, rows, reader = made
        self.tables.put(table, reader, plain_value(key, _KEY), None if row is None else rows.one(row), at)

    def teach(self, decision: Decision, question: str, value: Any) -> None:
        """Give the models and the aggregates the true answer to a decision. None takes it back."""
        app, self.batches.last = self.compiled, None
        is_counted = question in app.plan.counted_outcomes
        if not is_counted or any(learned.name == question for learned in app.plan.learned):
            if lesson := lesson_from(app.pipeline, decision.trace, question, value):
                lesson = lesson._replace(digest=self.models.of[question].digest(lesson.row))
            self.models.teach(question, decision.case, lesson)
            self.driver.themes.taught(question, decision.case)
        if is_counted:
            retraction = Label(id=decision.id, case=decision.case, question=question, value=None, kind="retract")
            outcome = retraction.model_copy(update={"value": value, "kind": "outcome"})
            for label in [retraction] if value is None else [retraction, with_typed_value(outcome, app.plan)]:
                self.stream.label(app, label)

    def rule_on(self, decision: Decision, label: Label) -> Decision:
        """The revision that a ruling makes. Aggregates count it as a label, and as the case's answer."""
        app, self.batches.last = self.compiled, None
        revised = rule_on(app.pipeline, decision.trace, label, self.driver.context)
        ruling = with_typed_value(label, app.plan).model_copy(update={"case": decision.case})
        self.stream.label(app, ruling, revises=True)
        for name, answer in revised.to_dict()["answers"].items():
            if name != label.question and revised[name].value != getattr(decision.answers.get(name), "value", None):
                self.stream.answer(app, ruling.model_copy(update={"question": name, "value": answer["value"]}))
            was_ruled = name in decision.answers and decision[name].by == "human"
            if label.kind == "correction" and was_ruled and answer["by"] != "human":
                self.stream.label(app, ruling.model_copy(update={"question": name, "value": None}))
        return revised

    def example_reader(self) -> ExampleReader:
        """Reads labelled rows. Raises CatalogError if the app has nothing to fit."""
        app = self.compiled
        if not (app.plan.learned or app.plan.trainable):
            raise CatalogError(f"{app.name} has nothing to fit; declare a question with .learn(reads=[...], ...)")
        learned_from = {name for question in app.plan.learned for name in app.plan.needs[question.name]}
        for table in app.plan.tables:
            if table in learned_from and not self.tables.has(table):
                raise VouchlineError(
                    f"the table {table} has no rows here, so a model would learn from other facts than it will be "
                    f"asked about; fill it with app.put, --table {table}=FILE or --from-topics"
                )
        return ExampleReader(app, self.tables)

    def fit(self, examples: ExampleSets, seed: int, capacity: float | str | None = None) -> "Fit":
        """Fit the app's models, and decide with them from here on."""
        from vouchline.processors.training.capacity import read_capacity
        from vouchline.processors.training.fit_app import fit  # only an app that learns pays for scipy

        share = None
        if capacity is not None:
            times = [case.time for case, _ in (*examples.training, *examples.calibration, *examples.holdout)]
            share = read_capacity(capacity).share(times if self.compiled.event.time else None)
        fitted = fit(self.compiled.pipeline, examples, seed, self.compiled.files.model, share)
        self.use_model(fitted.artifact)
        return fitted

    def replay(self, trace: Trace, entries: list[ChainEntry] | None = None) -> Finding:
        """Run a stored case again. `entries` are the trace's, if the caller has read them already."""
        return self.with_effect(replay_under(self.versions, self.compiled.manifest, trace, entries), trace)

    def with_effect(self, finding: Finding, trace: Trace) -> Finding:
        """Add to a finding of `code changed` what this app would make of the case."""
        return with_effect(finding, self._differ, trace) if finding.status == "code changed" else finding

    @cached_property
    def _differ(self) -> Differ:
        return Differ(self.compiled.pipeline, RecordedModels(self.fit_version))

    def explain(self, trace: Trace, unmasked: bool) -> Explanation:
        """Explain a case. Only one that this catalog decided is searched for changes that would flip it."""
        app = self.compiled
        story = explain(trace, unmasked, masking_manifest(app, trace))
        if story.version != app.version or not story.revisions:
            return story
        # With another key or time it would have had another history, which the trace does not hold.
        fixed = [app.event.id, app.event.key, app.event.time] if app.plan.series else [app.event.id]
        if app.plan.joined and app.event.time:
            fixed.append(app.event.time)
        return replace(story, flips=nearest_in_time(Rerun(app.pipeline, self.models, trace), fixed, unmasked))
