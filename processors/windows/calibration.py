"""Tracks by labels whether one promise holds, and tightens or stops its risk gate if it does not.

The evidence is a uniform sample of the answers that the gate passed, whether they were published or held for audit.
"""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from scipy.special import bdtrc, bdtri

from vouchline.processors.risk.bounds import DELTA, calibration_cases_needed
from vouchline.processors.risk.gate import Promise
from vouchline.processors.windows.summaries import Counts, merge

HOPS = 60
"""The length of the hopping window, in tumbling windows."""

PROOF = 2000
"""The evidence that it takes to stop answering, or to resume. On average a false stop or a false resumption takes
at least this many labels. With the chances to resume under a threshold, a false resumption takes 1,500."""

_STEPS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)  # the risk thresholds, as multiples of the promised limit
_NO_THRESHOLD = len(_STEPS)  # the step after the last
_BETS_AGAINST = (0.05, 0.15, 0.4)  # the betting fractions of the evidence that the promise is broken
_BETS_FOR = (0.3, 0.6, 0.9)  # and of the evidence that it holds
_CAUTIOUS_STEPS = (2, 3, 4)  # a stopped question may also resume at one of these steps
_CAUTIOUS_PROOF = 10 * PROOF
_TIGHTEN_P_VALUE = 0.1
_FEWEST_TO_TIGHTEN = 20  # the labels that a lower step needs before it is taken as safe
_ROUND_CASES = 2000
_CONTRADICTED_P_VALUE = 1e-5
_RECENT = 100  # labels kept, to start from when answering resumes


class SampledLabel(NamedTuple):
    """The label of one audited answer."""

    step: int
    """The lowest step at which its risk is answered."""
    wrong: bool
    delay: int
    """Milliseconds from the decision to the label."""


class ClosedWindow(NamedTuple):
    """A tumbling window within the hopping one."""

    end: int
    counts: Counts
    """Its cases, and the labels that came while it was open."""


class Publication(NamedTuple):
    """When a calibration was last published, and what it then told dispatch."""

    at: int
    stopped: bool
    step: int


class _LabelCount(NamedTuple):
    labels: int
    wrong: int


class Calibration(BaseModel):
    """The state of one promise, for one question and group.

    It is stored as JSON in the windows role's state, so the field names cannot change.
    """

    kind: Literal["max_error", "max_risk"]
    limit: float
    step: int = _NO_THRESHOLD
    """The highest of `_STEPS` whose cases may be answered."""
    stopped: bool = False
    """Whether the model may not answer at all."""
    since: int = 0
    """When it last stopped. Labels of cases that were decided earlier are ignored."""
    harm: list[float] = [0.0] * len(_BETS_AGAINST)
    """The evidence that the promise is broken, for each betting fraction."""
    proof: list[float] = [0.0] * len(_BETS_FOR)
    """The evidence that it holds."""
    cautious_proof: dict[str, list[float]] = {}
    """While it is stopped, by step, the evidence that the promise would hold with that threshold."""
    round: Counts = {}
    """Counts of the latest cases, whatever their windows, and of the labels of any kind that contradict them."""
    passing: float = 1.0
    """The share of cases that the gate passes."""
    closed: list[ClosedWindow] = []
    open: Counts = {}
    """Counts of the labels and the revisions that have come since the last window closed."""
    recent: list[SampledLabel] = []
    published: Publication = Publication(0, False, 0)

    @property
    def holds_back(self) -> bool:
        return self.stopped or self.step < _NO_THRESHOLD

    @property
    def _allowed_error(self) -> float:
        """The promise as an error rate among the answers. `max_risk` allows more if fewer cases are answered."""
        return self.limit if self.kind == "max_error" else min(self.limit / max(self.passing, 1e-3), 0.9)

    def add_cases(self, cases: Mapping[str, float], clock: int) -> None:
        """Count a batch's cases, late ones included. If the round is full, start a new one instead."""
        if self.round.get("cases", 0) >= _ROUND_CASES:
            self.round = {"since": clock}
        else:
            merge(self.round, cases)
            self.passing = (self.round["passed"] + 20 * self.passing) / (self.round["cases"] + 20)

    def add_revised(self, cases: Mapping[str, float], clock: int) -> None:
        """Count cases that met the gate in a revision. As labels do, they belong to the window that closes next."""
        self.add_cases(cases, clock)
        merge(self.open, cases)

    def add_label(self, verdict: Mapping[str, Any], clock: int) -> None:
        """Take the first label on an answer, and stop or resume if the evidence is enough.

        `verdict` is an item of a summary's `verdicts`; see summary.avsc.
        """
        if verdict["decided"] < self.since:
            return
        wrong = verdict["wrong"]
        if verdict["sampled"]:
            step = bisect_left(_STEPS, verdict["risk"] / self.limit)
            label = SampledLabel(step, wrong, delay=max(clock - verdict["decided"], 0))
            self.recent = [*self.recent, label][-_RECENT:]
            self._count_label(label)
            self._update_evidence(step, wrong / self._allowed_error)
        if wrong and not verdict["held"] and verdict["decided"] > self.round.get("since", 0):
            merge(self.round, {"wrong": 1})

        if not self.stopped and (sum(self.harm) / len(self.harm) >= PROOF or self._is_contradicted()):
            self._restart(clock, stopped=True)
            self.since = clock
            self.recent = []
        elif (proved := self._proved_step()) is not None:
            self._restart(clock, stopped=False)
            self.step = proved
            for label in self.recent:
                self._count_label(label)

    def _proved_step(self) -> int | None:
        """The highest step at which the evidence is enough to resume, if there is one."""
        if sum(self.proof) / len(self.proof) >= PROOF:
            return _NO_THRESHOLD
        proofs = self.cautious_proof.items()
        return max((int(step) for step, proof in proofs if sum(proof) / len(proof) >= _CAUTIOUS_PROOF), default=None)

    def _count_label(self, label: SampledLabel) -> None:
        step = str(label.step)
        merge(self.open, {"labels": {step: 1}, "wrong": {step: int(label.wrong)}, "delay": label.delay})

    def _update_evidence(self, step: int, loss: float) -> None:
        """Update the two e-detectors (arXiv:2203.03532). `loss` has a mean of 1 if the promise is only just kept."""
        if not self.stopped and step <= self.step:
            bets = zip(self.harm, _BETS_AGAINST, strict=True)
            self.harm = [(wealth + 1) * (1 + bet * (loss - 1)) for wealth, bet in bets]
        if self.stopped or self.step < _NO_THRESHOLD:
            self.proof = self._after_betting(self.proof, loss)
        for limit in _CAUTIOUS_STEPS:
            if self.stopped and step <= limit:
                proof = self.cautious_proof.get(str(limit), [0.0] * len(_BETS_FOR))
                self.cautious_proof[str(limit)] = self._after_betting(proof, loss)

    def _after_betting(self, proof: list[float], loss: float) -> list[float]:
        gain = (1 - loss) / (1 / self._allowed_error - 1)
        return [(wealth + 1) * (1 + bet * gain) for wealth, bet in zip(proof, _BETS_FOR, strict=True)]

    def _is_contradicted(self) -> bool:
        """Whether so many answers are known to be wrong that the promise is broken even if all others are right.

        Labels that were not sampled, such as complaints, give no estimate of the error, but they do count here.
        """
        wrong = self.round.get("wrong", 0)
        answered = int(self.round.get("answered", 0))
        return bool(0 < wrong <= answered and self._p_value(answered, wrong) <= _CONTRADICTED_P_VALUE)

    def _p_value(self, answers: int, wrong: int) -> float:
        """The chance of at least so many wrong answers if the promise is only just kept."""
        return float(bdtrc(wrong - 1, answers, self._allowed_error))

    def _restart(self, clock: int, *, stopped: bool) -> None:
        """Stop or resume, and forget the evidence and the labels so far."""
        self.stopped = stopped
        self.step = _NO_THRESHOLD
        self.open = {}
        self.harm = [0.0] * len(_BETS_AGAINST)
        self.proof = [0.0] * len(_BETS_FOR)
        self.cautious_proof = {}
        self.round = {"since": clock}
        for window in self.closed:
            for name in ("labels", "wrong", "delay"):
                window.counts.pop(name, None)

    def close(self, end: int, length: int, cases: Mapping[str, float]) -> None:
        """Add a closed window, and move the threshold. Doubt is enough to tighten it; loosening takes proof."""
        latest = ClosedWindow(end, merge(self.open, cases))
        self.open = {}
        self.closed = [window for window in self.closed if window.end > end - HOPS * length]
        self.closed.append(latest)
        if self.stopped:
            return
        # Tightening is always safe, so for that the latest window counts twice, to act on new errors sooner.
        weighted = _cumulative_labels(merge(self._hopping_counts(), latest.counts))
        labels, wrong = weighted[self.step]
        if wrong > self._allowed_error * labels and self._p_value(labels, wrong) <= _TIGHTEN_P_VALUE:
            safe_steps = [
                step
                for step, count in enumerate(weighted[: self.step])
                if count.labels >= _FEWEST_TO_TIGHTEN and count.wrong <= self._allowed_error * count.labels
            ]
            self.step = max(safe_steps, default=self.step)
        else:
            # A proof must count each label once.
            self.step = max([self.step, *self._certified_steps(_cumulative_labels(self._hopping_counts()))])

    def _hopping_counts(self) -> Counts:
        """The totals over the hopping window, and the labels that have come since."""
        counts = merge({}, self.open)
        for window in self.closed:
            merge(counts, window.counts)
        return counts

    def _certified_steps(self, by_step: list[_LabelCount]) -> list[int]:
        """The steps at which the labels prove the promise, with a Bonferroni correction over the steps."""
        chance = DELTA / len(by_step)
        return [step for step, count in enumerate(by_step) if _upper_bound(*count, chance) <= self._allowed_error]

    def threshold(self, step: int) -> float | None:
        """The highest risk that is answered at a step, or None if the step sets no threshold."""
        return self.limit * _STEPS[step] if step < _NO_THRESHOLD else None

    def standing(self) -> dict[str, Any]:
        """The fields of a calibration record that describe this promise; see calibration.avsc."""
        counts = self._hopping_counts()
        by_step = _cumulative_labels(counts)
        labels, wrong = by_step[self.step]
        all_labels = by_step[-1].labels
        cases = counts.get("cases", 0)
        passed = counts.get("passed", 0)
        scale = self.limit / self._allowed_error  # from an error among the answers to the promise's own measure
        supported = None
        if certified := self._certified_steps(by_step):
            supported = self.threshold(max(certified)) or 1.0
        return {
            "kind": self.kind,
            "limit": self.limit,
            "state": self._state(labels, wrong),
            "threshold": self.threshold(self.step),
            "supported": supported,
            "cases": int(cases),
            "coverage": _share(counts.get("answered", 0), cases),
            "novel_share": _share(counts.get("unfamiliar", 0), cases),
            "labels": labels,
            "wrong": wrong,
            "error": _share(scale * wrong, labels),
            "bound": round(scale * _upper_bound(labels, wrong, DELTA), 6) if labels else None,
            "label_coverage": _share(min(all_labels, passed), passed),
            "label_delay": _share(counts.get("delay", 0) / 1000, all_labels),
        }

    def _state(self, labels: int, wrong: int) -> str:
        """The promise's state in one word, given the labels at the current step and how many are wrong."""
        if self.stopped:
            return "stopped"
        if self.step < _NO_THRESHOLD or wrong > max(self._allowed_error * labels, 1):
            return "at risk"
        return (
            "holding"
            if labels >= calibration_cases_needed(Promise("max_error", self._allowed_error))
            else "too little data"
        )


def _cumulative_labels(counts: Counts) -> list[_LabelCount]:
    """For each step, the labels at that step or a lower one, and how many of them are wrong."""
    totals = []
    labels = wrong = 0
    for step in map(str, range(_NO_THRESHOLD + 1)):
        labels += counts.get("labels", {}).get(step, 0)
        wrong += counts.get("wrong", {}).get(step, 0)
        totals.append(_LabelCount(labels, wrong))
    return totals


def _upper_bound(labels: int, wrong: int, chance: float) -> float:
    """The Clopper-Pearson upper bound on the error rate, which is too low with probability `chance`."""
    return float(bdtri(wrong, labels, chance)) if wrong < labels else 1.0


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
