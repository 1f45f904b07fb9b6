"""How one promise stands by its labels, and what dispatch must do about it.

The evidence is a uniform sample of the answers that the gate passed, whether they were published or held back.
"""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel
from scipy.special import bdtrc, bdtri

from vouchline.processors.risk.bounds import DELTA, fewest
from vouchline.processors.risk.gate import Promise
from vouchline.processors.windows.summaries import Counts, merge

HOPS = 60
"""A hopping window is so many tumbling ones long."""

PROOF = 2000
"""While the promise holds, the mean number of labels to a false stop is at least this. So is that to a false
resumption, while it does not."""

_STEPS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)  # the thresholds, as multiples of the limit; then there is none
_AGAINST, _FOR = (0.05, 0.15, 0.4), (0.3, 0.6, 0.9)
_DOUBT, _FEWEST_TO_TIGHTEN = 0.1, 20
_ROUND, _CONTRADICTED = 2000, 1e-5
_RECENT = 100


class Calibration(BaseModel):
    kind: Literal["max_error", "max_risk"]
    limit: float
    step: int = len(_STEPS)
    """The highest that may be answered."""
    stopped: bool = False
    since: int = 0
    """A label on a case that was decided before this says nothing of the present."""
    harm: list[float] = [0.0] * len(_AGAINST)
    proof: list[float] = [0.0] * len(_FOR)
    round: Counts = {}
    """The latest cases, whatever their windows, and how many labels of any kind contradict their answers."""
    passing: float = 1.0
    """The share of cases that the gate passes."""
    closed: list[tuple[int, Counts]] = []
    """By the end of each window of the hop: its cases, and the labels that came while it was open."""
    open: Counts = {}
    recent: list[tuple[int, bool, int]] = []
    published: tuple[int, bool, int] = (0, False, 0)
    """When, whether it was stopped, and at which step."""

    @property
    def _allowed(self) -> float:
        """The error among answers that the promise comes to."""
        return self.limit if self.kind == "max_error" else min(self.limit / max(self.passing, 1e-3), 0.9)

    def count(self, cases: Mapping[str, float], clock: int) -> None:
        """Take in a batch's cases, late ones too."""
        if self.round.get("cases", 0) >= _ROUND:
            self.round = {"since": clock}
        else:
            merge(self.round, cases)
            self.passing = (self.round["passed"] + 20 * self.passing) / (self.round["cases"] + 20)

    def hear(self, verdict: Mapping[str, Any], clock: int) -> None:
        if verdict["decided"] < self.since:
            return
        wrong, step = verdict["wrong"], bisect_left(_STEPS, verdict["risk"] / self.limit)
        if verdict["sampled"]:
            self.recent = [*self.recent[1 - _RECENT :], (step, wrong, max(clock - verdict["decided"], 0))]
            self._note(*self.recent[-1])
            self._bet(step, wrong / self._allowed)
        if wrong and not verdict["held"] and verdict["decided"] > self.round.get("since", 0):
            merge(self.round, {"wrong": 1})

        if not self.stopped and (sum(self.harm) / len(self.harm) >= PROOF or self._contradicted()):
            self._restart(True, clock)
            self.since, self.recent = clock, []
        elif sum(self.proof) / len(self.proof) >= PROOF:
            self._restart(False, clock)
            for label in self.recent:
                self._note(*label)

    def _note(self, step: int, wrong: bool, delay: int) -> None:
        merge(self.open, {"labels": {str(step): 1}, "wrong": {str(step): int(wrong)}, "delay": delay})

    def _bet(self, step: int, loss: float) -> None:
        """E-detectors (arXiv:2203.03532). `loss` has a mean of 1 where the promise is just kept."""
        if not self.stopped and step <= self.step:
            self.harm = [(held + 1) * (1 + bet * (loss - 1)) for held, bet in zip(self.harm, _AGAINST, strict=True)]
        if self.stopped or self.step < len(_STEPS):
            gain = (1 - loss) / (1 / self._allowed - 1)
            self.proof = [(held + 1) * (1 + bet * gain) for held, bet in zip(self.proof, _FOR, strict=True)]

    def _contradicted(self) -> bool:
        """Labels that nobody drew, such as complaints, give no estimate. They still prove harm by their number."""
        wrong, answered = self.round.get("wrong", 0), int(self.round.get("answered", 0))
        return bool(0 < wrong <= answered and bdtrc(wrong - 1, answered, self._allowed) <= _CONTRADICTED)

    def _restart(self, stopped: bool, clock: int) -> None:
        self.stopped, self.step, self.open = stopped, len(_STEPS), {}
        self.harm, self.proof = [0.0] * len(_AGAINST), [0.0] * len(_FOR)
        self.round = {"since": clock}
        for _, counts in self.closed:
            for name in ("labels", "wrong", "delay"):
                counts.pop(name, None)

    def close(self, end: int, length: int, cases: Mapping[str, float]) -> None:
        """A window has closed. The threshold tightens on doubt, and loosens only on proof."""
        self.closed = [(at, counts) for at, counts in self.closed if at > end - HOPS * length]
        self.closed.append((end, merge(self.open, cases)))
        self.open, upto = {}, self._upto(self._hop())
        labels, wrong = upto[self.step]
        if self.stopped:
            return
        if wrong > self._allowed * labels and bdtrc(wrong - 1, labels, self._allowed) <= _DOUBT:
            safe = [
                s for s, (n, k) in enumerate(upto[: self.step]) if n >= _FEWEST_TO_TIGHTEN and k <= self._allowed * n
            ]
            self.step = max(safe, default=self.step)
        else:
            self.step = max(self.step, *self._certified(upto), 0)

    def _hop(self) -> Counts:
        counts = merge({}, self.open)
        for _, some in self.closed:
            merge(counts, some)
        return counts

    def _upto(self, counts: Counts) -> list[tuple[int, int]]:
        """For each step, the labels up to it and the wrong among them."""
        sums, labels, wrong = [], 0, 0
        for step in map(str, range(len(_STEPS) + 1)):
            labels, wrong = labels + counts.get("labels", {}).get(step, 0), wrong + counts.get("wrong", {}).get(step, 0)
            sums.append((labels, wrong))
        return sums

    def _certified(self, upto: list[tuple[int, int]]) -> list[int]:
        return [step for step, counted in enumerate(upto) if _bound(*counted, DELTA / len(upto)) <= self._allowed]

    def threshold(self, step: int) -> float | None:
        return self.limit * _STEPS[step] if step < len(_STEPS) else None

    def standing(self) -> dict[str, Any]:
        """The fields of a calibration record that are this promise's own."""
        counts = self._hop()
        upto, scale = self._upto(counts), self.limit / self._allowed
        (labels, wrong), cases, certified = upto[self.step], counts.get("cases", 0), self._certified(upto)
        if self.stopped:
            state = "stopped"
        elif self.step < len(_STEPS) or wrong > max(self._allowed * labels, 1):
            state = "at risk"
        else:
            state = "holding" if labels >= fewest(Promise("max_error", self._allowed)) else "too little data"
        return {
            "kind": self.kind,
            "limit": self.limit,
            "state": state,
            "threshold": self.threshold(self.step),
            "supported": (self.threshold(max(certified)) or 1.0) if certified else None,
            "cases": int(cases),
            "coverage": _share(counts.get("answered", 0), cases),
            "novel_share": _share(counts.get("unfamiliar", 0), cases),
            "labels": labels,
            "wrong": wrong,
            "error": _share(scale * wrong, labels),
            "bound": round(scale * _bound(labels, wrong, DELTA), 6) if labels else None,
            "label_coverage": _share(min(upto[-1][0], counts.get("passed", 0)), counts.get("passed", 0)),
            "label_delay": _share(counts.get("delay", 0) / 1000, upto[-1][0]),
        }


def _bound(labels: int, wrong: int, chance: float) -> float:
    """Clopper and Pearson's upper bound on the error."""
    return float(bdtri(wrong, labels, chance)) if wrong < labels else 1.0


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
