"""What tuning a question's model needs besides torch: the decider to tune, the split of the rows, and the score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy.special import bdtrc

from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.learning.question_model import task_of
from vouchline.processors.models.columns import learn_columns
from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.ensembles import Ensemble
from vouchline.processors.models.head import Head
from vouchline.processors.models.tuning_record import DIGESTS, TuningRecord, text_digest
from vouchline.processors.protocols.decider import Decider, Row, restore, train
from vouchline.processors.protocols.proposals import is_right, propose_safely
from vouchline.processors.risk.bounds import calibration_cases_needed
from vouchline.processors.risk.joint import JointPromise
from vouchline.processors.training.examples import Labelled
from vouchline.processors.training.tuned_rows import marks
from vouchline.schemas.errors import VouchlineError

_JUDGED_SHARE = 0.2
_FEWEST_JUDGED = 20
_SIGNIFICANCE = 0.05


def tunable_decider(question: PlannedQuestion) -> Head | CrossEncoder | None:
    """The first `Head` or `CrossEncoder` in the question's `using=`, if it has one and reads text."""
    if "text" not in question.inputs.values() or question.type.is_object or question.type.is_composite:
        return None
    return next((one for one in _within(question.learning.using) if isinstance(one, Head | CrossEncoder)), None)


def _within(decider: Decider) -> Iterator[Decider]:
    yield decider
    for member in decider.members if isinstance(decider, Ensemble) else ():
        yield from _within(member)


class Comparison(NamedTuple):
    """Whether each judged row was answered rightly, before the tuning and after it."""

    before: list[bool]
    after: list[bool]

    @property
    def is_better(self) -> bool:
        return sum(self.after) > sum(self.before)

    def __str__(self) -> str:
        count = len(self.before)
        line = (
            f"On {count:,} held-out rows it is right on {sum(self.after) / count:.1%}, "
            f"against {sum(self.before) / count:.1%} before."
        )
        won = sum(after and not before for before, after in zip(*self, strict=True))
        lost = sum(before and not after for before, after in zip(*self, strict=True))
        if self.is_better and bdtrc(won - 1, won + lost, 0.5) >= _SIGNIFICANCE:  # a sign test
            line += " So small a gain may be chance."
        return line


class QuestionTuning:
    """A question's examples in three parts: to train on, to judge the result on, and reserved for its calibration.

    A row's part follows from a hash of its text. So duplicates stay together, and another --seed reserves the same
    rows.

    Raises:
        VouchlineError: The examples have no free text, or are too few.
    """

    def __init__(
        self, plan: Plan, question: PlannedQuestion, examples: Sequence[Labelled], reserve: float | None
    ) -> None:
        self._question = question
        self.task = replace(task_of(question, [answer for _, answer in examples]), memo={})
        rows = self.rows(examples)
        columns = {column["name"] for column in learn_columns(self.task, rows)}
        self.prose = [name for name in self.task.inputs if name not in columns]
        """The inputs that are free text."""
        if rows and not self.prose:
            raise VouchlineError(f"{question.name} has no free text in these rows, so there is nothing to tune")
        texts = [max((row[name] or "" for name in self.prose), key=len) for row in rows]
        reserve = _reserve_for(question, len(examples)) if reserve is None else reserve
        self.trained: list[Labelled] = []
        self.judged: list[Labelled] = []
        self.reserved: list[Labelled] = []
        trained: set[int] = set()
        judged: set[int] = set()
        all_marks = marks(plan, question.rule.reads, [case for case, _ in examples], texts)
        for example, text, digests in zip(examples, texts, all_marks, strict=True):
            place = text_digest(text) / DIGESTS
            if place < reserve or not text.strip():
                self.reserved.append(example)
            elif place < reserve + _JUDGED_SHARE:
                self.judged.append(example)
                judged |= digests
            else:
                self.trained.append(example)
                trained |= digests
        self.record = TuningRecord(trained=frozenset(trained), judged=frozenset(judged))
        if len(self.judged) < _FEWEST_JUDGED or len(set(self.answers(self.trained))) < 2:
            raise VouchlineError(
                f"there are too few examples to tune {question.name}: {len(self.trained)} to train on, which need two "
                f"different answers, and {len(self.judged)} to judge the result, which must be {_FEWEST_JUDGED}"
            )

    def rows(self, examples: Sequence[Labelled]) -> list[Row]:
        return [case.trace_values[self._question.rule.name] for case, _ in examples]

    def answers(self, examples: Sequence[Labelled]) -> list[object]:
        return [self._question.type.taught(answer) for _, answer in examples]

    def leave_out(self, earlier: TuningRecord) -> None:
        """Judge on no row that the base model was itself tuned on. Raises VouchlineError if too few are left."""
        rows = self.rows(self.judged)
        self.judged = [one for one, row in zip(self.judged, rows, strict=True) if not earlier.trained_on(row.values())]
        if len(self.judged) < _FEWEST_JUDGED:
            raise VouchlineError("the base model was tuned on the rows that would judge the result; add new rows")

    def score(self, decider: Decider) -> list[bool]:
        """Whether the decider, with the training rows as its examples, is right on each judged row."""
        state = train(decider, self.task, self.rows(self.trained), self.answers(self.trained))
        proposals = propose_safely(restore(decider, self.task, state), self.task, self.rows(self.judged))
        pairs = zip(proposals, self.judged, strict=True)
        return [is_right(self._question.type, record, answer) for (_, record), (_, answer) in pairs]


def _reserve_for(question: PlannedQuestion, count: int) -> float:
    """From a fifth to two fifths, as `fit` calibrates on."""
    promise = question.learning.promise
    if isinstance(promise, JointPromise):
        return 0.4
    wanted = 5 * calibration_cases_needed(promise) if promise else 0
    return min(max(wanted / max(count, 1), 0.2), 0.4)
