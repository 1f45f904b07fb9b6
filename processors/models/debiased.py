"""Takes out a model's leaning towards some options, which shows on inputs that have no label.

Each option's score is multiplied by a weight. The weights are those under which the options' mean scores are their
expected shares, and are found by iterative proportional fitting (Deming and Stephan, 1940).
"""

import logging
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.refinement import Refinement
from vouchline.processors.protocols.decider import (
    Decider,
    Proposal,
    Row,
    State,
    Task,
    in_order,
    restore,
    spent_by,
    train,
)
from vouchline.processors.protocols.proposals import propose_safely
from vouchline.schemas.errors import CatalogError, VouchlineError
from vouchline.schemas.values import dump, plain, show

_FEWEST_ROWS = 20
_LEAST_SCORE = 1e-9
"""A lower score counts as this, since no weight could lift a score of 0."""
_MOST_STEPS = 500
_CALLS_AT_ONCE = 8

log = logging.getLogger("vouchline")


class Debiased(Refinement):
    """A decider that corrects another's scores for a leaning towards some options. It needs no labels.

    `fit` asks the decider about a sample of the rows, labelled or not, and gives each option the weight under which
    its mean score is its expected share. The weights then stay as they are. Wrong shares make the answers worse.

    Args:
        decider: Any decider that scores the options, such as a `CrossEncoder`, or an `LLM` that gives logprobs.
        shares: By option, the share of the cases in which you expect it to be right. The options that are not named
            share the rest equally. Give "equal" if all are equally common.
        sample: The most rows that a fit asks about. With an LLM, each is a call.

    Raises:
        CatalogError: `decider` is not one, a share is not between 0 and 1, or `sample` is under 20.
    """

    _kind = "debiased"

    def __init__(self, decider: Decider, shares: Mapping[Any, float] | Literal["equal"], sample: int = 300) -> None:
        shares = {} if shares == "equal" else shares
        if not isinstance(shares, Mapping) or not all(
            isinstance(one, float) and 0 < one < 1 for one in shares.values()
        ):
            raise CatalogError(f'Debiased has shares={shares!r}; give "equal", or options with shares between 0 and 1')
        if type(sample) is not int or sample < _FEWEST_ROWS:
            raise CatalogError(f"Debiased has sample={sample!r}; give a number of rows, at least {_FEWEST_ROWS}")
        self._shares = {plain(option): float(share) for option, share in shares.items()}
        self._sample = sample
        self._log_weights: dict[Any, float] = {}
        self._learned = ""
        super().__init__([decider], [[option, self._shares[option]] for option in in_order(self._shares)])

    def __str__(self) -> str:
        return self._learned

    def _combine(self, parts: Sequence[Proposal]) -> Proposal:
        (own,) = parts
        if len(own.scores) < 2:
            return own
        log_weights = np.array([self._log_weights.get(option, 0.0) for option in own.scores])
        scores = _weighted(np.array([list(own.scores.values())]).clip(_LEAST_SCORE), log_weights)[0]
        best = Proposal.best_of(dict(zip(own.scores, scores.tolist(), strict=True)))
        if best.value != own.value:  # its reasons and its quotes are for the other option
            own = replace(own, why=f"before the correction for bias, {show(own.value)} scored highest", evidence=())
        return replace(own, value=best.value, confidence=best.confidence, scores=best.scores, by="")

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Train the decider if it can be, and find the weights on the task's `sample`, or else on the `rows`.

        Raises:
            VouchlineError: The shares do not suit the options, or too few rows get scores.
        """
        shares = self._expected_shares(task)
        member = train(self.members[0], task, rows, answers)
        proposals = self._ask(restore(self.members[0], task, member), task, self._sampled(task, rows))
        scored = [proposal.scores for proposal in proposals if not proposal.failure and len(proposal.scores) > 1]
        if len(scored) < _FEWEST_ROWS:
            raise VouchlineError(
                f"the bias of {task.question} cannot be measured: {len(scored)} rows got scores, and {_FEWEST_ROWS} "
                f"must; {_why_unscored(proposals)}"
            )
        scores = np.array([[max(one[o], _LEAST_SCORE) if o in one else 0 for o in task.options] for one in scored])
        log_weights = fit_log_weights(scores, shares).round(6)
        return {
            "member": member,
            "options": list(task.options),
            "log_weights": log_weights.tolist(),
            "changed": int((_weighted(scores, log_weights).argmax(1) != scores.argmax(1)).sum()),
            "mean_scores": _weighted(scores, np.zeros(len(shares))).mean(0).round(6).tolist(),
            "rows": len(scored),
        }

    def restore(self, task: Task, state: State) -> Self:
        """Return a copy that applies the weights that `train` found."""
        favourite = int(np.argmin(state["log_weights"]))
        learned = (
            f"Its bias was measured on {state['rows']:,} rows. It leans most to {show(state['options'][favourite])}, "
            f"whose mean score was {state['mean_scores'][favourite]:.1%} before the correction.\n"
            f"That changes {state['changed'] / state['rows']:.0%} of its answers, rightly only if the shares hold."
        )
        return self._fitted(
            [restore(self.members[0], task, state["member"])],
            _log_weights=dict(zip(state["options"], state["log_weights"], strict=True)),
            _settings=(*self._settings, state["options"], state["log_weights"]),
            _learned=learned,
        )

    def _expected_shares(self, task: Task) -> Floats:
        """The share of each of the task's options."""
        title = f"Debiased in {task.question}"
        if len(task.options) < 2:
            raise CatalogError(f"{title} needs two or more options to score")
        if unknown := [option for option in self._shares if option not in task.options]:
            raise CatalogError(f"{title} has a share for {show(unknown[0])}, which is not an option")
        stated, unnamed = sum(self._shares.values()), len(task.options) - len(self._shares)
        if unnamed and stated > 1 - 1e-9:
            raise CatalogError(f"{title} has shares that add up to {stated:g}, which leaves none for the other options")
        if not unnamed and not math.isclose(stated, 1, abs_tol=0.02):
            raise CatalogError(f"{title} has shares that add up to {stated:g}; make them add up to 1")
        shares = np.array([self._shares.get(option) or (1 - stated) / unnamed for option in task.options])
        normalised: Floats = shares / shares.sum()
        return normalised

    def _sampled(self, task: Task, trained_on: Sequence[Row]) -> Sequence[Row]:
        """The rows to measure the bias on. A decider that learns would score its own examples unlike any others."""
        if task.sample is None:
            return trained_on[: self._sample]
        known = {dump(row) for row in trained_on} if self.trains else set()
        return [row for row in task.sample if dump(row) not in known][: self._sample]

    def _ask(self, decider: Decider, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """The decider's proposals. A fit trains twice, and pays a service for each row once."""
        if not self.remote:
            return [asked.proposal for asked in propose_safely(decider, task, rows)]
        known = {} if task.memo is None else task.memo.setdefault((self._kind, decider.fingerprint), {})
        if new := {key: row for row in rows if (key := dump(row)) not in known}:
            log.info("%s: asking the slow path about %d rows, to measure its bias", task.question, len(new))
            pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
            try:
                proposals = list(pool.map(lambda row: propose_safely(decider, task, [row])[0].proposal, new.values()))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
            log.info("%s: that cost %.4g", task.question, spent_by(proposals).cost)
            known.update(zip(new, proposals, strict=True))
        return [known[dump(row)] for row in rows]


def fit_log_weights(scores: Floats, shares: Floats) -> Floats:
    """The logarithms of the weights under which the mean of the rows of `scores`, each summing to 1, is `shares`."""
    # One more row, which leans to no option, keeps the weight of an option that no row happens to have within bounds.
    scores = np.vstack([scores, shares])
    log_weights = np.zeros(len(shares))
    for _ in range(_MOST_STEPS):
        step = np.log(shares / _weighted(scores, log_weights).mean(0))
        log_weights += step - step.mean()
        if abs(step).max() < 1e-6:
            break
    return log_weights


def _weighted(scores: Floats, log_weights: Floats) -> Floats:
    """Rows of scores after weighting, each scaled to sum to 1."""
    weighted = scores * np.exp(log_weights)
    scaled: Floats = weighted / weighted.sum(1, keepdims=True)
    return scaled


def _why_unscored(proposals: Sequence[Proposal]) -> str:
    for proposal in proposals:
        if proposal.failure:
            return f"the decider failed: {proposal.failure.detail}"
        if len(proposal.scores) < 2:
            return "the decider does not score the options, which an LLM does only with logprobs"
    return "add rows, which need no label"
