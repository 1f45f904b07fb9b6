"""One worker's metrics. It writes them to a file, from which its supervisor serves them."""

import os
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, write_to_textfile
from prometheus_client.core import HistogramMetricFamily

from vouchline.processors.catalog.parts import Part
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.execution.retries import is_breaker_open
from vouchline.processors.windows.summaries import (
    ACCEPTED,
    ANSWERERS,
    DEFAULT_RESULTS,
    LATENCIES,
    OBJECTIONS,
    TIMEOUT,
    cell_of,
)
from vouchline.schemas.canaries import CanaryMark
from vouchline.sinks.prometheus.families import FAMILIES, PREFIX, PROCESS_ID, PROMISE_STATES, STALL, WORKER_LABELS

MAX_VALUES = 100
"""How many answers to a question get a series of their own. Further ones are counted as `OTHER`."""
OTHER = "(other)"  # "other" is often a real answer

_CALIBRATION_FIELDS = (
    "limit",
    "error",
    "bound",
    "threshold",
    "supported",
    "coverage",
    "novel_share",
    "labels",
    "label_coverage",
)
_WRITE_INTERVAL = 1.0
_PATIENCE = 10.0


class _Obstacle(NamedTuple):
    reason: str
    stalls_at: float


class PrometheusMeter:
    """Records the metrics of the worker named `worker`, such as `pipeline-0`, and writes them into `folder`.

    Metrics are named, and their labels are ordered, as in `FAMILIES`. With no folder, nothing is written.
    """

    def __init__(self, folder: Path | None, app: str, worker: str) -> None:
        self._file = folder / f"{worker}.prom" if folder else None
        self._written_at = 0.0
        self._worker_labels = (app, *worker.rsplit("-", 1))
        self._known_answers: dict[str, set[str]] = defaultdict(set)
        self._retried: list[Part] = []
        self._registry = CollectorRegistry()
        self._metrics: dict[str, Counter | Gauge] = {}
        for name, family in FAMILIES.items():
            if family.type != "histogram":
                kind = Counter if family.type == "counter" else Gauge
                labels = (*WORKER_LABELS, *family.labels)
                self._metrics[name] = kind(PREFIX + name, family.help, labels, registry=self._registry)
        self._series: dict[tuple[str, ...], Counter | Gauge] = {}
        self._latency = _LatencyHistogram(self._worker_labels)
        self._registry.register(self._latency)
        Gauge(PROCESS_ID, "The process that wrote this file", registry=self._registry).set(os.getpid())
        self._obstacles: dict[Hashable, _Obstacle] = {}
        self._stall = Gauge(STALL, "Why the worker gets nowhere", ["reason"], registry=self._registry)

    def add(self, name: str, amount: float, *labels: str) -> None:
        """Add to a counter or a gauge. An amount of 0 makes the series appear."""
        series = self._series.get((name, *labels)) or self._new_series(name, labels)
        if amount > 0:
            series.inc(amount)

    def set(self, name: str, value: float | None, *labels: str) -> None:
        """Set a gauge, or a counter whose total is kept elsewhere. None removes the series."""
        if self._series.pop((name, *labels), None):
            self._metrics[name].remove(*self._worker_labels, *labels)
        if value is not None:
            self._new_series(name, labels).inc(value)

    def forget(self, prefix: str = "") -> None:
        """Remove all series of the counters and gauges whose names start with `prefix`."""
        for name, *labels in [key for key in self._series if key[0].startswith(prefix)]:
            self.set(name, None, *labels)

    def _new_series(self, name: str, labels: tuple[str, ...]) -> Counter | Gauge:
        """Series are cached, because `labels()` costs several times as much as `inc()`."""
        series = self._series[name, *labels] = self._metrics[name].labels(*self._worker_labels, *labels)
        if isinstance(series, Gauge):
            series.set(0)  # it would resume from its old value if the user has set PROMETHEUS_MULTIPROC_DIR
        else:
            series.reset()
        return series

    def blocked(self, obstacle: Hashable, reason: str, patience: float = _PATIENCE) -> None:
        """Note what is in the worker's way. If it is still there after `patience` seconds, the worker is stalled."""
        known = self._obstacles.get(obstacle)
        self._obstacles[obstacle] = _Obstacle(reason, known.stalls_at if known else time.monotonic() + patience)

    def unblocked(self, obstacle: Hashable) -> None:
        self._obstacles.pop(obstacle, None)

    def beat(self) -> None:
        """Show that the worker is alive, by writing its file. It may be called often: it writes once a second."""
        if self._file and time.monotonic() - self._written_at > _WRITE_INTERVAL:
            self._written_at = time.monotonic()
            spared = {part.name for part in self._retried if is_breaker_open(part)}
            for part in self._retried:
                self.set("breaker_open", part.name in spared, part.name)
            self._stall.clear()
            for obstacle in self._obstacles.copy().values():  # another thread may change them
                if obstacle.stalls_at <= self._written_at:
                    self._stall.labels(obstacle.reason).set(1)
            with suppress(OSError):  # a full disk makes the worker show as down, and must not stop it
                write_to_textfile(str(self._file), self._registry)

    def watch_retries(self, *plans: Plan) -> None:
        """Report on the parts that have retries, from a worker that may call them."""
        self._retried = [step.part for plan in plans for step in plan.steps.values() if step.part.retry]
        self._add_each("retries", {part.name: 0 for part in self._retried})

    def expect(self, plan: Plan) -> None:
        """Start the plan's counters at 0, because Prometheus's `rate` misses the first rise of a new series."""
        self.add("decisions", 0)
        self._latency.add(dict.fromkeys(LATENCIES, 0))
        for question in plan.questions:
            self._add_each("answered", dict.fromkeys(ANSWERERS, 0), question.name)
            self._add_answers(question.name, {cell_of(option): 0 for option in (None, *question.type.options)})
            if question.deadline:
                self.add("answered", 0, question.name, "timeout")
                self._add_answers(question.name, {TIMEOUT: 0})
            if question.deadline or question.default_after("review") is not None:
                self._add_each("defaults", dict.fromkeys(DEFAULT_RESULTS, 0), question.name)
            for check in question.all_checks:
                self.add("checks_failed", 0, check.name)
        for series in plan.series:
            self.add("late_events", 0)
            self._add_each("incomplete", {window.fact: 0 for window in series.windows})
        for learned in plan.learned:
            if learned.learning.promise:
                self.set("promised", 1, learned.name)  # lets an alert notice a calibration that never comes
            if learned.learning.slow:
                self._add_each("repairs", dict.fromkeys([ACCEPTED, *OBJECTIONS], 0), learned.name)
                for name in ("slow_calls", "slow_tokens", "slow_cost", "slow_seconds"):
                    self.add(name, 0, learned.name)

    def expect_canary(self, plan: Plan, mark: CanaryMark) -> None:
        """The same for a canary's own counters."""
        self.set("canary_share", mark["share"], mark["version"][:12])
        self.add("canary_decisions", 0)
        for question in plan.questions:
            self._add_each("canary_answered", dict.fromkeys(ANSWERERS, 0), question.name)
            options = (None, *question.type.options)
            self._add_answers(question.name, {cell_of(option): 0 for option in options}, "canary_")

    def summary(self, summary: Mapping[str, Any]) -> None:
        """Count what a committed batch decided, from its record on the summaries topic."""
        for tally in summary.get("tallies", {}).values():
            self._add_tally(tally)
            if "canary" in summary:
                self._add_tally(tally, "canary_")
        self._latency.add(summary.get("latency", {}))
        self._add_each("checks_failed", summary.get("checks", {}))
        self._add_each("incomplete", summary.get("incomplete", {}))
        self._add_each("retries", summary.get("retries", {}))
        for question, counts in summary.get("defaults", {}).items():
            self._add_each("defaults", counts, question)
        if "late_events" in summary:
            self.add("late_events", summary["late_events"])
        for question, counts in summary.get("rounds", {}).items():
            self._add_each("repairs", counts, question)
        for question, spent in summary.get("spent", {}).items():
            for what, amount in spent.items():
                self.add(f"slow_{what}", amount, question)

    def _add_tally(self, tally: Mapping[str, Any], prefix: str = "") -> None:
        self.add(f"{prefix}decisions", tally["cases"])
        for question, counts in tally["by"].items():
            self._add_each(f"{prefix}answered", counts, question)
        for question, counts in tally["answers"].items():
            self._add_answers(question, counts, prefix)

    def _add_each(self, name: str, counts: Mapping[str, float], *labels: str) -> None:
        """The keys of `counts` are the values of the metric's last label."""
        for label, count in counts.items():
            self.add(name, count, *labels, label)

    def _add_answers(self, question: str, counts: Mapping[str, int], prefix: str = "") -> None:
        known = self._known_answers[question]
        for answer, count in counts.items():
            if len(known) < MAX_VALUES:
                known.add(answer)
            self.add(f"{prefix}answers", count, question, answer if answer in known else OTHER)

    def calibration(self, record: Mapping[str, Any]) -> None:
        """Set a promise's gauges from a record of the calibration topic."""
        term = "" if record["kind"] in ("max_error", "max_risk") else record["kind"]
        promise = record["question"], record["group"], term
        for name in _CALIBRATION_FIELDS:
            self.set(f"promise_{name}", record[name], *promise)
        self.set("promise_label_delay_seconds", record["label_delay"], *promise)
        for state in PROMISE_STATES:
            self.set("promise_state", state == record["state"], *promise, state)
        self.set("promise_expiry_seconds", datetime.fromisoformat(record["expires"]).timestamp(), *promise)


class _LatencyHistogram:
    """A collector for latencies that come already counted by bucket. `Histogram` takes only single observations."""

    def __init__(self, worker_labels: tuple[str, ...]) -> None:
        self._worker_labels = worker_labels
        self._totals: dict[str, float] = defaultdict(float)

    def add(self, counts: Mapping[str, float]) -> None:
        """`counts` has the cases by their bucket's bound in milliseconds, and under "sum" their milliseconds."""
        for bucket, count in counts.items():
            self._totals[bucket] += count

    def collect(self) -> Iterator[HistogramMetricFamily]:
        if self._totals:
            bounds = [bound if bound == "+Inf" else str(int(bound) / 1000) for bound in LATENCIES]
            counts = accumulate(self._totals[bound] for bound in LATENCIES)
            buckets = list(zip(bounds, counts, strict=True))
            family = HistogramMetricFamily(f"{PREFIX}latency_seconds", "", labels=WORKER_LABELS)
            family.add_metric(self._worker_labels, buckets, self._totals["sum"] / 1000)
            yield family
