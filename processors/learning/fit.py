"""Fitting all of an app's learned questions into one artifact."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.learning.examples import Example, prepare
from vouchline.processors.learning.fitting import Fitting, Labelled
from vouchline.processors.learning.models import declared, version_of
from vouchline.processors.learning.report import report
from vouchline.processors.pipeline import Pipeline
from vouchline.schemas.artifacts import write_artifact
from vouchline.schemas.errors import VouchlineError

_FEWEST = 2


@dataclass(frozen=True)
class Fit:
    """`str(fit)` says what was chosen and what is not covered."""

    artifact: bytes = field(repr=False)
    promised: bool
    """Whether every promise was certified, for every group."""
    lines: list[str]
    home: Path

    @property
    def version(self) -> str:
        return version_of(self.artifact)

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def save(self, path: str | Path | None = None) -> Path:
        """By default where the app looks for it. A reader meets the old file or the new one, never a part."""
        path = Path(path or self.home)
        draft = path.with_name(f".{path.name}.{self.version}")
        draft.write_bytes(self.artifact)
        return draft.replace(path)


def fit(pipeline: Pipeline, examples: Sequence[Example], held: Sequence[Example], seed: int, home: Path) -> Fit:
    """`held` are the examples to calibrate on. With none, they are drawn from the others."""
    prepare(pipeline, [*examples, *held])
    questions, lines, promised = {}, list[str](), True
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
        questions[question.name] = fitting.fitted | {"declared": declared(pipeline, question), "report": own}
        lines, promised = lines + own, promised and all(fitting.policies.values())
    return Fit(write_artifact({"app": pipeline.app, "questions": questions}), promised, lines, home)


def _usable(question: PlannedQuestion, examples: Sequence[Example]) -> list[Labelled]:
    name = question.name
    return [(case, answers[name]) for case, answers in examples if name in answers and question.rule.name in case.facts]
