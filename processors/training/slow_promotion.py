"""The promotion check of a slow path that a fit has changed by giving it other demonstrations."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from vouchline.processors.cases.model_runs import SlowRound, allowance_of, spent_on
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.learning.deferral import Deferred
from vouchline.processors.learning.origins import few_shot_states
from vouchline.processors.learning.question_model import QuestionModel
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import ProposalRecord, failure_of
from vouchline.processors.training.examples import Labelled

_MOST_ROWS = 100
_CALLS_AT_ONCE = 8


class SlowProposals(NamedTuple):
    rows: list[Labelled]
    new: list[ProposalRecord]
    old: list[ProposalRecord]
    spent: Spent

    def describe(self, question: str, comparison: str) -> str:
        """The line of the check, from that which the comparison of two models gives."""
        outcome = comparison.partition(": ")[2] if self.rows else "its server did not answer, so it is not known"
        costs = f"{self.spent.calls:,} calls, cost {self.spent.cost:.4g}"
        return f"{question}, held-out gate of the slow path: {outcome} ({costs})"


def ask_both_slow_paths(
    question: PlannedQuestion,
    fitted: Mapping[str, Any],
    new: QuestionModel,
    old: QuestionModel,
    held: Sequence[Labelled],
) -> SlowProposals | None:
    """Their proposals for rows spread over `held`, or None if they have the same demonstrations.

    `fitted` is the new model's. A row is left out if the server failed both.
    """
    if not (held and new.slow and old.slow and few_shot_states(fitted)) or new.slow.fingerprint == old.slow.fingerprint:
        return None
    if isinstance(new.using, Deferred):  # the other checks have asked it already
        return None
    allowance = allowance_of(question.learning.per_decision)
    count = min(len(held), _MOST_ROWS)
    rows = [held[place * len(held) // count] for place in range(count)]

    def ask(row: Labelled) -> list[ProposalRecord]:
        return [model.consult(row.case, (), allowance) for model in (new, old)]

    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        pairs = list(pool.map(ask, rows))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    spent = spent_on([SlowRound(record, None) for pair in pairs for record in pair])
    kept = [place for place, pair in enumerate(pairs) if not all(map(_is_unavailable, pair))]
    return SlowProposals([rows[at] for at in kept], [pairs[at][0] for at in kept], [pairs[at][1] for at in kept], spent)


def _is_unavailable(record: ProposalRecord) -> bool:
    failure = failure_of(record)
    return failure is not None and failure.kind == "unavailable"
