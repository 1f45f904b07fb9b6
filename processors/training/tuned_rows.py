"""Keeps the rows that tuned a model away from whatever measures it, since it does better on those than it will live."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.models.encoder import SentenceEncoder
from vouchline.processors.models.tuned import Tuned
from vouchline.processors.models.tuning_record import TuningRecord, digests_of, tuning_of
from vouchline.processors.models.uses import HeldNetwork, networks_within
from vouchline.processors.training.examples import Labelled
from vouchline.schemas.errors import CatalogError, VouchlineError


class _Use(IntEnum):
    """What a tuning did with a row."""

    NONE = 0
    JUDGED = 1
    TRAINED = 2


class TunedRows:
    """Knows the rows that tuned any model behind a question: its deciders, its extractors, and those in `others`."""

    def __init__(self, plan: Plan, question: PlannedQuestion, *others: object) -> None:
        self._question = question
        self._facts = plan.model_dependencies(question)
        chains = [plan.extractions[name].chain for name in sorted(self._facts & plan.extractions.keys())]
        deciders = [one for one in (question.learning.using, question.learning.slow) if one and one.fingerprint]
        self._record = TuningRecord()  # reading a fingerprint has fetched the files that hold the records
        self._sources: list[str] = []
        self.dropped = 0
        """How many of the examples that were given to calibrate on `split` has left out."""
        for held, record in _tuned((deciders, chains, others)):
            self._record |= record
            self._sources.append(held.network.source)

    def unseen(self, examples: Sequence[Labelled]) -> list[Labelled]:
        """The examples that played no part in a tuning."""
        return [one for one in examples if self._use_of(one.case) is _Use.NONE]

    def split(
        self, examples: Sequence[Labelled], held: Sequence[Labelled], count: int
    ) -> tuple[list[Labelled], list[Labelled]]:
        """The examples to train on, with those that tuned a model last, and the ones to calibrate on.

        These are the unseen ones of `held`. With no `held`, up to `count` unseen examples are set aside.

        Raises:
            VouchlineError: The question has a promise, and a tuning has seen every row that could calibrate it.
        """
        training = sorted(examples, key=lambda one: self._use_of(one.case))
        calibration = self.unseen(held or training[:count])
        self.dropped = len(held) - len(calibration) if held else 0
        if self._sources and not calibration and self._question.learning.promise:
            raise VouchlineError(
                f"{self._question.name} cannot be calibrated, as {self._sources[0]} was tuned on every row that could "
                "do it; give labelled rows that the tuning has not seen"
            )
        return training if held else training[len(calibration) :], calibration

    def tuning_size(self, training: Sequence[Labelled], count: int, trains: bool) -> int:
        """How many of the first examples, up to `count`, may show how far a draft's confidence can be trusted.

        A decider that `trains` needs some of the untuned examples too, for its own confidence.
        """
        untuned = sum(self._use_of(one.case) is not _Use.TRAINED for one in training)
        return count if untuned == len(training) else min(count, untuned // 2 if trains else untuned)

    def lines(self, training: Sequence[Labelled]) -> Iterator[str]:
        """What the report of a fit says of its split."""
        if self._sources:
            seen = len(training) - len(self.unseen(training)) + self.dropped
            sources = " and ".join(dict.fromkeys(self._sources))
            yield f"  The tuning of {sources} has seen {seen:,} of the examples, so none of those calibrates."

    def require_declared(self) -> None:
        """Raise CatalogError if a decider has embedded texts with a tuned encoder that it takes for a general one."""
        for held, _ in _tuned(self._question.learning.using, outside=(Tuned,)):
            if isinstance(held.holder, SentenceEncoder):
                raise CatalogError(
                    f"{self._question.name} has the tuned model {held.network.source} as its encoder, which would hide "
                    f"new classes from the risk gate; write Tuned(Head(), {held.network.source!r})"
                )

    def _use_of(self, case: Case) -> _Use:
        if not self._sources:
            return _Use.NONE
        row = case.trace_values[self._question.rule.name]
        digests = digests_of([*row.values(), *(case.facts.get(name) for name in self._facts)])
        if not digests.isdisjoint(self._record.trained):
            return _Use.TRAINED
        return _Use.NONE if digests.isdisjoint(self._record.judged) else _Use.JUDGED


def _tuned(root: object, outside: tuple[type, ...] = ()) -> Iterator[tuple[HeldNetwork, TuningRecord]]:
    """The tuned models within an object. Nothing is downloaded for this, and no encoder is loaded."""
    for held in networks_within(root, outside):
        is_used = held.network.is_loaded if isinstance(held.holder, SentenceEncoder) else held.network.on_disk
        if is_used and (record := tuning_of(held.network)):
            yield held, record


def marks(plan: Plan, reads: Iterable[str], cases: Sequence[Case], texts: Sequence[str]) -> list[set[int]]:
    """For each case, the digests by which a fit will know it again.

    They are of its text in `texts`, and of the longest text of its event that the facts `reads` come from. The latter
    still matches once the code that prepares the text has changed.
    """
    fields = plan.fields.keys() & set(plan.graph.reach(list(reads)))
    columns = ([value if isinstance(value := case.facts.get(name), str) else "" for case in cases] for name in fields)
    distinctive = [column for column in columns if 2 * len(set(column)) > len(cases)]
    return [
        digests_of([text, max(sorted(column[at] for column in distinctive), key=len, default="")])
        for at, text in enumerate(texts)
    ]
