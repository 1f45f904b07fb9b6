"""Fitting all of an app's learned questions and trainable extractors into one model file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.learning.registry import ModelRegistry, extraction_digest, question_digest, version_of
from vouchline.processors.quoting.extracted_fact import CONTEXT, Extraction
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.training.capacity import within_capacity
from vouchline.processors.training.class_errors import by_class
from vouchline.processors.training.demonstrations import demonstrations_report
from vouchline.processors.training.erasability import prepare_for_erasure
from vouchline.processors.training.example_sets import ExampleSets
from vouchline.processors.training.examples import Example, labelled, prepare
from vouchline.processors.training.fit_question import Fitting
from vouchline.processors.training.promotion import promotion_checks, row_hash
from vouchline.processors.training.report import report
from vouchline.processors.training.skews import without_result
from vouchline.processors.training.unlabelled import needs_labels
from vouchline.schemas.artifacts import read_artifact, write_artifact
from vouchline.schemas.display import displays
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.stable_names import stable_name

_FEWEST_EXAMPLES = 2


@stable_name("Fit")
@dataclass(frozen=True)
class Fit:
    """The result of `App.fit`. `str(fit)` is a report of what was chosen and what the promises do not cover."""

    artifact: bytes = field(repr=False)
    """The contents of the model file."""
    promised: bool
    """Whether every promise was certified, for every group."""
    lines: list[str]
    """The report."""
    home: Path
    """Where the app looks for its model file."""
    refused: list[str]
    """The checks that it failed. If there are any, it may not replace the model file at `home`."""

    @property
    def version(self) -> str:
        """A hash of the model file. Traces name the model that proposed an answer by it."""
        return version_of(self.artifact)

    def __str__(self) -> str:
        return "\n".join(self.lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(displays().fit_html(self))

    def save(self, path: str | Path | None = None, *, force: bool = False) -> Path:
        """Write the model file, and return its path.

        Args:
            path: Where to write it. By default, where the app looks for it.
            force: Save it there, and let it be published, even if it failed a check.

        Raises:
            VouchlineError: It failed a check, and would replace the app's model file without `force`.
        """
        path, artifact = Path(path or self.home), self.artifact
        if self.refused and force:
            artifact = write_artifact(read_artifact(artifact) | {"forced": True})
        elif self.refused and path.resolve() == self.home.resolve():
            raise VouchlineError(f"it may not replace {path}: {self.refused[0]}")
        return write_model(path, artifact)


def write_model(path: Path, artifact: bytes) -> Path:
    """Write a model file atomically: a reader finds the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{version_of(artifact)}")
    draft.write_bytes(artifact)
    return draft.replace(path)


def fit(pipeline: Pipeline, sets: ExampleSets, seed: int, home: Path, capacity: float | None = None) -> Fit:
    """Train the app's extractors, then train and calibrate its learned questions.

    With no examples to calibrate on, some of the others are set aside. On the holdout, the result is compared with the
    model file at `home`. Given the share of cases that people can review, the report says what can be promised.
    """
    examples, held, holdout, skews, _, rulings = sets
    plan = pipeline.plan
    models = ModelRegistry(plan, pipeline.manifest)
    lines = list(rulings.report()) if rulings else []
    ruled = rulings.examples if rulings else []
    facts = {}
    for extraction in plan.trainable:
        facts[extraction.name], count = _train_extractors(pipeline, extraction, examples, models)
        models.chains[extraction.name] = extraction.chain.restore(None, facts[extraction.name])
        lines.append(f"{extraction.name}: its extractor is trained on {count:,} texts")

    prepare(pipeline, [*examples, *held, *holdout, *ruled] if plan.learned else [], models)
    questions = {}
    for question in plan.learned:
        given = sum(question.name in example.answers for example in [*examples, *held])
        is_labelled = given or any(question.name in example.answers for example in ruled)
        may_be_left = not question.learning.promise and needs_labels(question)
        if not is_labelled and may_be_left and any(one.answers for one in [*examples, *ruled]):
            lines.append(f"{question.name}: no row has that column, and it has no promise, so it is not fitted")
        else:
            questions[question.name], fitting = _fit_question(pipeline, question, sets, given, seed)
            lines += questions[question.name]["report"]
            # These lines are not stored, as they would give an unchanged fit another version.
            lines += (f"  {line}" for line in by_class(fitting))
            lines += demonstrations_report(questions[question.name])
            if capacity:
                lines += (f"  {line}" for line in within_capacity(fitting, capacity))

    lines += map(str, skews)

    document: dict[str, Any] = {"app": pipeline.app, "questions": questions}
    if facts:
        document["facts"] = facts
    artifact = write_artifact(document)
    incumbent = _incumbent(home)
    checks = []
    if incumbent or holdout:
        rows = [*(holdout or [*examples, *held])]
        for question in plan.learned:
            rows += rulings.held_out(question, [*examples, *held, *holdout]) if rulings else []
        checks = list(promotion_checks(pipeline, artifact, incumbent, rows))
    lines += [f"{'Passed' if check.passed else 'FAILED'}: {check.line}" for check in checks]
    refused = [check.line for check in checks if not check.passed]
    if refused:
        artifact = write_artifact(document | {"refused": refused})
    promised = all(fitted["certified"] for fitted in questions.values())
    return Fit(artifact, promised, lines, home, refused)


def _fit_question(
    pipeline: Pipeline, question: PlannedQuestion, sets: ExampleSets, given: int, seed: int
) -> tuple[dict[str, Any], Fitting]:
    """The question's part of the model file, and how it was made. `given` is how many rows have an answer to it."""
    examples, held = sets.training, sets.calibration
    usable = labelled(question, examples)
    in_files = [*examples, *held, *sets.holdout]
    ruled = sets.rulings.for_question(question, in_files) if sets.rulings else []
    answered = [case for case, answers in (*examples, *held) if question.name in answers]
    lacking = list(without_result(question, pipeline.plan.series, answered))
    if ruled and question.learning.promise and len(usable) < _FEWEST_EXAMPLES:
        raise VouchlineError(f"rulings cannot prove the promise of {question.name}; give a FILE with a fair sample too")
    if len(usable) + len(ruled) < _FEWEST_EXAMPLES and needs_labels(question):
        problem = f"only {len(usable)} of its {given:,} examples reach the model" if given else "no row has that column"
        raise VouchlineError("; ".join([f"there are too few examples to fit {question.name}: {problem}", *lacking]))
    unlabelled = [case for case, answers in examples if question.name not in answers]
    fitting = Fitting(pipeline.plan, question, usable, labelled(question, held), seed, ruled, unlabelled)
    lines = list(report(fitting, given, lacking))
    if sets.rulings:
        lines += sets.rulings.report_on(question, ruled, in_files)
    prepare_for_erasure(fitting, pipeline.reader, sets.subject)
    trained_on = [row_hash(question, case) for case, _ in [*fitting.training, *ruled]] if fitting.trains else []
    fitted = fitting.fitted | {
        "declared": question_digest(pipeline.plan, pipeline.manifest, question),
        "report": lines,
        "certified": all(fitting.policies.values()),
        "trained_on": np.unique(np.array(trained_on, np.uint32)),
    }
    return fitted, fitting


def _train_extractors(
    pipeline: Pipeline, extraction: Extraction, examples: Sequence[Example], models: ModelRegistry
) -> tuple[dict[str, Any], int]:
    """The fact's part of the model file, and the number of texts that it was trained on."""
    name, source = extraction.name, extraction.chain.source
    for case, _ in examples:
        case.facts[CONTEXT] = LiveContext(models, MemoryStore())
    evaluate(pipeline.plan, (source,), [case for case, _ in examples])
    usable = [(case.facts, answers[name]) for case, answers in examples if name in answers and source in case.facts]
    if len(usable) < _FEWEST_EXAMPLES:
        raise VouchlineError(f"there are too few examples to fit {name}: {len(usable)} rows have that column")
    state = extraction.chain.train(None, [facts for facts, _ in usable], [answer for _, answer in usable])
    return state | {"declared": extraction_digest(extraction)}, len(usable)


def _incumbent(home: Path) -> bytes | None:
    """The model file that is in use. A damaged one counts as none, so that it can be replaced."""
    with suppress(FileNotFoundError, VouchlineError):
        artifact = home.read_bytes()
        read_artifact(artifact)  # which raises if it is damaged
        return artifact
    return None
