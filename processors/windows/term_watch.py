"""Tracks by labels whether a `max_missed` or a weighted promise holds, and tightens or stops its gate if it does not.

Its share is of all the cases of a class, or of all the money. People label every case that is left to them, and only
the audited among the answers. So a label of the first kind counts for less, by the audit rate.

The two kinds may come at different times, as rulings and chargebacks do. So the evidence is kept in the order in which
the cases were decided, and not in that of their labels.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pydantic import BaseModel

from vouchline.processors.risk.betting import Sample, Weights
from vouchline.processors.risk.bounds import DELTA, calibration_cases_needed
from vouchline.processors.risk.gate import Promise, PromiseKind
from vouchline.processors.risk.joint import STEPS
from vouchline.processors.windows.calibration import PROOF, Publication
from vouchline.processors.windows.summaries import Counts, merge

DOUBT = 200
"""The evidence that it takes to tighten the cut, or to loosen it."""

_AS_FITTED = len(STEPS) - 1
_NEVER = len(STEPS)  # the step of a case that the gate did not pass
_COHORT_CASES = 200
_MOST_COHORTS = 48
_REVIEW_INTERVAL = 1000  # milliseconds
_REPORTED_CASES = 2000
_REPORTED_PROOFS = 20  # the report goes back until it has this many times the labels that a proof needs
_FEWEST_TO_TIGHTEN = 5.0  # the weight of labels that a lower step needs before it is taken as safe


class Cohort(NamedTuple):
    """Cases that were decided one after another."""

    until: int
    counts: Counts
    """Those of the summaries' `joint_gates`, and those of the cases' labels so far."""


class TermWatch(BaseModel):
    """The state of one term of a promise, for one question and group.

    It is stored as JSON in the windows role's state, so the field names cannot change.
    """

    name: str
    kind: PromiseKind
    limit: float
    step: int = _AS_FITTED
    """The highest of `STEPS` whose cases may be answered."""
    stopped: bool = False
    since: int = 0
    """Labels of cases that were decided earlier are ignored."""
    cohorts: list[Cohort] = []
    """The oldest first."""
    reviewed: int = 0
    has_news: bool = False
    published: Publication = Publication(0, False, 0)

    @property
    def _term(self) -> str:
        """As stakes name it: with its limit, so that the cases of an earlier promise do not count."""
        return f"{self.name} at {self.limit:g}"

    @property
    def holds_back(self) -> bool:
        return self.stopped or self.step < _AS_FITTED

    def add_cases(self, cases: Mapping[str, Any], clock: int) -> None:
        """Count a batch's cases."""
        cases = {**cases, "exposed": cases.get("exposed", {}).get(self._term, 0)}
        counts: Counts = {}
        if self.cohorts and (self.cohorts[-1].counts["cases"] < _COHORT_CASES or self.cohorts[-1].until == clock):
            counts = self.cohorts.pop().counts
        self.cohorts.append(Cohort(clock, merge(counts, cases)))
        if len(self.cohorts) > _MOST_COHORTS:
            self._merge_two()

    def _merge_two(self) -> None:
        """Merge the neighbours that are smallest for their age, so that the recent past stays in the most detail."""
        sizes = [cohort.counts["cases"] for cohort in self.cohorts]
        place = min(range(len(sizes) - 2), key=lambda at: (sizes[at] + sizes[at + 1]) / sum(sizes[at + 2 :]))
        merge(self.cohorts[place + 1].counts, self.cohorts[place].counts)
        del self.cohorts[place]

    def add_label(self, verdict: Mapping[str, Any], clock: int) -> None:
        """Take the first label on a case. `verdict` is an item of a summary's `verdicts`."""
        stake, decided = verdict["joint"], verdict["decided"]
        if decided < self.since or not self.cohorts or self._term not in stake["used"]:
            return
        counts = next((cohort for cohort in self.cohorts if cohort.until >= decided), self.cohorts[-1]).counts
        source = "left" if verdict["held"] else "audited" if verdict["sampled"] else "unasked"
        merge(counts, {"labelled": {source: 1}})
        self.has_news = True
        if self.name not in verdict["about"]:
            return
        weight = stake["weight"] * ((stake["audit"] or 1) if source == "left" else 1)
        used = stake["used"][self._term]
        step = next((step for step, most in enumerate(STEPS) if used <= most), _NEVER)
        label = {"count": 1, "total": weight, "squares": weight**2, "delay": max(clock - decided, 0)}
        merge(counts, {"labels": {f"{source} {step} {int(verdict['wrong'])}": label}})

    def review(self, clock: int) -> None:
        """Tighten, stop, loosen or resume, if the labels of the cases since some moment are evidence enough."""
        if not self.has_news or clock - self.reviewed < _REVIEW_INTERVAL:
            return
        self.has_news, self.reviewed = False, clock
        if self.stopped or not self._tighten_or_stop(clock):
            self._loosen()

    def _tighten_or_stop(self, clock: int) -> bool:
        """Returns whether there is doubt."""
        if not self.cohorts:
            return False
        harm = [sample.evidence_over(self.limit) for sample in self._latest(self.cohorts, self.step)]
        worst = max(harm)
        if worst >= math.log(DOUBT):
            doubted = self.cohorts[-1 - harm.index(worst) :]
            if safe := [step for step in range(self.step) if self._looks_safe(self._latest(doubted, step)[-1])]:
                self.step = safe[-1]
                return True
        if worst >= math.log(PROOF) or self._is_contradicted():
            self.stopped, self.step, self.since, self.cohorts = True, _AS_FITTED, clock, []
            return True
        return False

    def _looks_safe(self, sample: Sample) -> bool:
        return sample.total >= _FEWEST_TO_TIGHTEN and sample.wrong.total <= 0.8 * self.limit * sample.total

    def _is_contradicted(self) -> bool:
        """Whether the known mistakes, complaints included, break the promise even if all other answers are right."""
        known = Sample()
        for _, counts in reversed(self.cohorts):
            others = counts["answered_weight"] if self.kind == "max_error" else counts["weight"]
            if self.kind == "max_missed":  # each case that got no other answer might be of the class
                others = max(others - counts["exposed"], 0)
            known = known.plus(Sample(others=Weights(others, others)))
            for source, step, wrong, label in _labels(counts):
                if source != "left" and wrong and step <= self.step:
                    known = known.plus(Sample(Weights(label["total"], label["squares"])))
            if known.evidence_over(self.limit) >= math.log(PROOF):
                return True
        return False

    def _loosen(self) -> None:
        ripe = self._ripe()
        needed = math.log(PROOF if self.stopped else DOUBT)
        for step in range(_AS_FITTED, -1 if self.stopped else self.step, -1):
            proofs = [sample.evidence_under(self.limit) for sample in self._latest(ripe, step)]
            if proofs and max(proofs) >= needed:
                self.stopped, self.step = False, step
                # The cases before the proof would only bring the old doubt back.
                if outdated := self.cohorts.index(ripe[-1 - proofs.index(max(proofs))]):
                    self.since, self.cohorts = self.cohorts[outdated - 1].until + 1, self.cohorts[outdated:]
                return

    def _ripe(self) -> list[Cohort]:
        """The cohorts that labels on answers have reached, or that need none. In the others no mistake shows yet."""
        reached = max((until for until, counts in self.cohorts if "audited" in counts.get("labelled", ())), default=0)
        return [cohort for cohort in self.cohorts if cohort.until <= reached or not cohort.counts["answered"]]

    def _latest(self, cohorts: Sequence[Cohort], step: int) -> list[Sample]:
        """The labels of the last cohort, of the last two, and so on, had the cases up to this step been answered."""
        return list(accumulate((self._sample(cohort.counts, step) for cohort in reversed(cohorts)), Sample.plus))

    def _sample(self, counts: Counts, up_to: int) -> Sample:
        sample, lag = Sample(), _audit_lag(counts)
        for source, step, wrong, label in _labels(counts):
            if self._counts(source, step, up_to):
                scale = lag if source == "left" else 1.0
                weights = Weights(scale * label["total"], scale**2 * label["squares"])
                sample = sample.plus(Sample(wrong=weights) if wrong and step <= up_to else Sample(others=weights))
        return sample

    def _counts(self, source: str, step: int, up_to: int) -> bool:
        return source != "unasked" and (step <= up_to or self.kind != "max_error")

    def standing(self) -> dict[str, Any]:
        """The fields of a calibration record that describe this term; see calibration.avsc."""
        needed = calibration_cases_needed(Promise("max_error", self.limit))
        ripe = self._ripe()
        sizes = (sample.total for sample in self._latest(ripe, self.step))
        ripe = ripe[-1 - sum(size < _REPORTED_PROOFS * needed for size in sizes) :]
        by_step = [self._latest(ripe, step)[-1] if ripe else Sample() for step in range(len(STEPS))]
        sample = by_step[self.step]
        proved = [
            at for at, one in enumerate(by_step) if one.evidence_under(self.limit) >= math.log(len(STEPS) / DELTA)
        ]

        labelled, recent = _summed(ripe), _summed([])
        for cohort in reversed(self.cohorts):
            if recent["cases"] < _REPORTED_CASES:
                merge(recent, cohort.counts)
        used = [one for one in _labels(labelled) if self._counts(one.source, one.step, self.step)]
        labels = sum(one.label["count"] for one in used)
        return {
            "start": None,
            "end": None,
            "kind": self.name,
            "limit": self.limit,
            "state": self._state(sample, needed),
            "threshold": STEPS[self.step] if self.step < _AS_FITTED else None,
            "supported": STEPS[proved[-1]] if proved else None,
            "cases": recent["cases"],
            "coverage": _share(recent["answered"], recent["cases"]),
            "novel_share": _share(recent["unfamiliar"], recent["cases"]),
            "labels": labels,
            "wrong": sum(one.label["count"] for one in used if one.wrong and one.step <= self.step),
            "error": _share(sample.wrong.total, sample.total),
            "bound": round(sample.upper_bound(DELTA), 6) if sample.total else None,
            "label_coverage": _share(labelled.get("labelled", {}).get("audited", 0), labelled["answered"]),
            "label_delay": _share(sum(one.label["delay"] for one in used) / 1000, labels),
        }

    def _state(self, sample: Sample, needed: int) -> str:
        if self.stopped:
            return "stopped"
        if self.step < _AS_FITTED or sample.wrong.total > max(self.limit * sample.total, 1):
            return "at risk"
        return "holding" if sample.total >= needed else "too little data"


class _Labels(NamedTuple):
    """A cohort's labels of one kind."""

    source: str
    """`left` to a person, `audited`, or `unasked` such as a complaint."""
    step: int
    wrong: bool
    label: Counts


def _labels(counts: Counts) -> Iterator[_Labels]:
    for key, label in counts.get("labels", {}).items():
        source, step, wrong = key.split()
        yield _Labels(source, int(step), wrong == "1", label)


def _audit_lag(counts: Counts) -> float:
    """How far the audits have been ruled on, beside the other reviews. The labels of those count only as far.

    Otherwise people who skip the audits would find only cases that were caught, and no miss.
    """
    labelled = counts.get("labelled", {})
    if not (counts["drawn"] and labelled.get("left")):
        return 1.0
    left = max(counts["cases"] - counts["answered"], labelled["left"])
    return float(min(labelled.get("audited", 0) / counts["drawn"] / (labelled["left"] / left), 1.0))


def _summed(cohorts: Sequence[Cohort]) -> Counts:
    counts: Counts = {"cases": 0, "answered": 0, "unfamiliar": 0}
    for cohort in cohorts:
        merge(counts, cohort.counts)
    return counts


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
