"""One worker's metrics. It leaves them in a file, from which its supervisor serves them."""

import os
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.windows.summaries import ACCEPTED, ANSWERERS, LATENCIES, OBJECTIONS, cell_of
from vouchline.schemas.values import dump

MAX_VALUES = 100
"""How many values of a question have a series. Further ones count as `OTHER`."""
OTHER = "(other)"  # "other" is often a real answer

STATES = ("holding", "too little data", "at risk", "stopped")
"""Of a promise. The worst comes last."""
CALIBRATED = (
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

_EVERY = 1.0


class Meter:
    """The names, and the order of their labels, are those of `metrics.FAMILIES`."""

    def __init__(self, file: Path | None) -> None:
        self._file, self._saved = file, 0.0
        self._series: dict[tuple[str, ...], float] = {}
        self._values: dict[str, set[str]] = {}

    def add(self, name: str, amount: float, *labels: str) -> None:
        self._series[name, *labels] = self._series.get((name, *labels), 0) + amount

    def set(self, name: str, value: float | None, *labels: str) -> None:
        if value is None:
            self._series.pop((name, *labels), None)
        else:
            self._series[name, *labels] = value

    def forget(self, prefix: str = "") -> None:
        self._series = {series: value for series, value in self._series.items() if not series[0].startswith(prefix)}

    def beat(self) -> None:
        """Show that the worker is alive. It may be called as often as is convenient."""
        if self._file and time.monotonic() - self._saved > _EVERY:
            self._saved, draft = time.monotonic(), self._file.with_suffix(".draft")
            try:
                draft.write_bytes(dump({"process": os.getpid(), "series": list(self._series.items())}))
                draft.replace(self._file)
            except OSError:
                pass  # it shows as a worker that is down, and must not make it one

    def expect(self, plan: Plan) -> None:
        """Start the counters at 0, or a rate would miss their first rise."""
        by, answers, checks = {}, {}, dict[str, int]()
        for question in plan.questions:
            by[question.name] = dict.fromkeys(ANSWERERS, 0)
            answers[question.name] = {cell_of(option): 0 for option in (None, *question.type.options)}
            checks |= {check.name: 0 for check in question.all_checks}
        for question in plan.learned:
            if question.learning.promise:
                self.set("promised", 1, question.name)  # so that a calibration that never comes can be missed
        slow = [question.name for question in plan.learned if question.learning.slow]
        self.summary(
            {
                "tallies": {"": {"cases": 0, "by": by, "answers": answers}},
                "latency": dict.fromkeys([*LATENCIES, "sum"], 0),
                "checks": checks,
                "rounds": {name: dict.fromkeys([ACCEPTED, *OBJECTIONS], 0) for name in slow},
                "spent": {name: {"calls": 0, "tokens": 0, "cost": 0, "seconds": 0} for name in slow},
            }
        )

    def summary(self, summary: Mapping[str, Any]) -> None:
        for tally in summary.get("tallies", {}).values():
            self.add("decisions", tally["cases"])
            for question, counts in tally["by"].items():
                self._add_each("answered", counts, question)
            for question, counts in tally["answers"].items():
                for cell, count in counts.items():
                    self.add("answers", count, question, self._bounded(question, cell))
        self._add_each("latency_seconds", summary.get("latency", {}))
        self._add_each("checks_failed", summary.get("checks", {}))
        for question, counts in summary.get("rounds", {}).items():
            self._add_each("repairs", counts, question)
        for question, spent in summary.get("spent", {}).items():
            for what, amount in spent.items():
                self.add(f"slow_{what}", amount, question)

    def _add_each(self, name: str, counts: Mapping[str, float], *labels: str) -> None:
        for label, count in counts.items():
            self.add(name, count, *labels, label)

    def _bounded(self, question: str, value: str) -> str:
        known = self._values.setdefault(question, set())
        if len(known) < MAX_VALUES:
            known.add(value)
        return value if value in known else OTHER

    def calibration(self, record: Mapping[str, Any]) -> None:
        promise = record["question"], record["group"]
        for name in CALIBRATED:
            self.set(f"promise_{name}", record[name], *promise)
        self.set("promise_label_delay_seconds", record["label_delay"], *promise)
        for state in STATES:
            self.set("promise_state", state == record["state"], *promise, state)
        self.set("promise_expiry_seconds", datetime.fromisoformat(record["expires"]).timestamp(), *promise)
