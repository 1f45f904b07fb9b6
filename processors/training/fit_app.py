"""Fitting all of an app's learned questions into one artifact."""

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
from vouchline.processors.learning.registry import ModelRegistry, declared, declared_of, version_of
from vouchline.processors.quoting.extracted_fact import CONTEXT, Extraction
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.training.examples import Example, prepare
from vouchline.processors.training.fit_question import Fitting, Labelled
from vouchline.processors.training.promotion import gates, mark_of
from vouchline.processors.training.report import report
from vouchline.schemas.artifacts import read_artifact, write_artifact
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.stable_names import stable_name

_FEWEST = 2


@stable_name("Fit")
@dataclass(frozen=True)
class Fit:
    """`str(fit)` says what was chosen and what is not covered."""

    artifact: bytes = field(repr=False)
    promised: bool
    """Whether every promise was certified, for every group."""
    lines: list[str]
    home: Path
    refused: list[str]
    """The gates that keep it from replacing the model in the app's file."""

    @property
    def version(self) -> str:
        return version_of(self.artifact)

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def save(self, path: str | Path | None = None, *, force: bool = False) -> Path:
        """By default where the app looks for it, which takes `force` if it failed a gate."""
        path, artifact = Path(path or self.home), self.artifact
        if self.refused and force:
            artifact = write_artifact(read_artifact(artifact) | {"forced": True})
        elif self.refused and path.resolve() == self.home.resolve():
            raise VouchlineError(f"it may not replace {path}: {self.refused[0]}")
        return write_model(path, artifact)


def write_model(path: Path, artifact: bytes) -> Path:
    """A reader meets the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{version_of(artifact)}")
    draft.write_bytes(artifact)
    return draft.replace(path)


def fit(
    pipeline: Pipeline,
    examples: Sequence[Example],
    held: Sequence[Example],
    holdout: Sequence[Example],
    seed: int,
    home: Path,
) -> Fit:
    """`held` are the examples to calibrate on. With none, they are drawn from the others."""
    models, facts, questions, lines, promised = (
        ModelRegistry(pipeline.plan, pipeline.manifest),
        {},
        {},
        list[str](),
        True,
    )
    for extraction in pipeline.plan.trainable:
        facts[extraction.name], count = _train(pipeline, extraction, examples, models)
        models.chains[extraction.name] = extraction.chain.restore(None, facts[extraction.name])
        lines.append(f"{extraction.name}: its extractor is trained on {count:,} texts")
    prepare(pipeline, [*examples, *held, *holdout] if pipeline.plan.learned else [], models)
    for question in pipeline.plan.learned:
        given = sum(question.name in example.answers for example in [*examples, *held])
        if not given and not question.learning.promise and any(example.answers for example in examples):
            lines.append(f"{question.name}: no row has that column, and it has no promise, so it is not fitted")
            continue
        usable = _usable(question, examples)
        if len(usable) < _FEWEST:
            problem = (
                f"only {len(usable)} of its {given:,} examples reach the model" if given else "no row has that column"
            )
            raise VouchlineError(f"there are too few examples to fit {question.name}: {problem}")
        fitting = Fitting(pipeline.plan, question, usable, _usable(question, held), seed)
        own = list(report(fitting, given))
        questions[question.name] = fitting.fitted | {
            "declared": declared(pipeline.plan, pipeline.manifest, question),
            "report": own,
        }
        marks = np.unique(np.array([mark_of(question, case) for case, _ in fitting.training], np.uint32))
        questions[question.name] |= {
            "certified": all(fitting.policies.values()),
            "trained_on": marks[: len(marks) * fitting.trains],
        }
        lines, promised = lines + own, promised and all(fitting.policies.values())
    document = {"app": pipeline.app, "questions": questions, **({"facts": facts} if facts else {})}
    artifact, incumbent = write_artifact(document), _incumbent(home)
    met = list(gates(pipeline, artifact, incumbent, holdout or [*examples, *held])) if incumbent or holdout else []
    if refused := [gate.line for gate in met if not gate.passed]:
        artifact = write_artifact(document | {"refused": refused})
    return Fit(
        artifact, promised, lines + [f"{'Passed' if ok else 'FAILED'}: {line}" for ok, line in met], home, refused
    )


def _train(
    pipeline: Pipeline, extraction: Extraction, examples: Sequence[Example], models: ModelRegistry
) -> tuple[dict[str, Any], int]:
    name, source = extraction.name, extraction.chain.source
    for case, _ in examples:
        case.facts[CONTEXT] = LiveContext(models, MemoryStore())
    evaluate(pipeline.plan, (source,), [case for case, _ in examples])
    usable = [(case.facts, answers[name]) for case, answers in examples if name in answers and source in case.facts]
    if len(usable) < _FEWEST:
        raise VouchlineError(f"there are too few examples to fit {name}: {len(usable)} rows have that column")
    state = extraction.chain.train(None, [facts for facts, _ in usable], [answer for _, answer in usable])
    return state | {"declared": declared_of(extraction)}, len(usable)


def _incumbent(home: Path) -> bytes | None:
    """A damaged file is no reason to keep it."""
    with suppress(FileNotFoundError, VouchlineError):
        read_artifact(artifact := home.read_bytes())
        return artifact
    return None


def _usable(question: PlannedQuestion, examples: Sequence[Example]) -> list[Labelled]:
    name = question.name
    return [(case, answers[name]) for case, answers in examples if name in answers and question.rule.name in case.facts]
