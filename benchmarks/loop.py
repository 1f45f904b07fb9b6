"""An app with its slow loop in one process, on a clock of its own: the workers' code, with no broker between."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from vouchline import App
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.engine import labels
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.protocols.decider import Lesson
from vouchline.processors.windows.aggregation import Aggregation, Hopping
from vouchline.processors.windows.summaries import Summarizer, Summary
from vouchline.schemas.chain import Trace, new_case
from vouchline.schemas.records import Decision, KafkaRecord, Label
from vouchline.schemas.values import dump, parse

START = 4_102_444_800_000
"""The year 2100, so that by the real clock no calibration is stale."""


class Loop:
    """Events come `apart` milliseconds apart."""

    def __init__(self, app: App, apart: int, obeying: bool = True) -> None:
        self._pipeline, self._live, self._apart, self._obeying = (
            compiled(app).pipeline,
            runtime(app).context,
            apart,
            obeying,
        )
        self._summarizer = Summarizer(compiled(app).plan, compiled(app).event[:3], compiled(app).window, 1)
        self._summary, self._aggregation = Summary(self._summarizer), Aggregation(Hopping(), {})
        self.clock, self.entries, self.summaries = START, dict[str, Any](), list[Any]()
        self.published: dict[str, list[Any]] = {"drift": [], "calibration": [], "_windows": []}

    def decide(self, events: Sequence[Mapping[str, Any]]) -> list[Decision]:
        """One batch, with the labels given since the last."""
        pipeline, cases, decisions = self._pipeline, [], []
        for event in events:
            self.clock += self._apart
            read = pipeline.reader.read(json.dumps(event).encode(), "", self.clock)
            cases.append(pipeline.open(read, new_case(0), self._live._state))
        pipeline.run(cases, STAGES, self._live)
        for case in cases:
            trace = Trace(case.id, pipeline.seal(case, self.clock), {pipeline.version: pipeline.manifest})
            decision = pipeline.decision(case, self.clock)
            decisions.append(Decision.of(decision, pipeline.plan.types, trace))
            self.entries[case.event_id] = labels.entry_of(self._pipeline.plan, case, decision, self.clock)
            self._summary.met(case)
            self._summary.decided(case, KafkaRecord("events", 0, 0, case.time, None, None, {}))
        summary, self._summary = self._summary.written(self.clock), Summary(self._summarizer)
        if summary:
            self.summaries.append(parse(dump(summary)))
            for topic, _, record in self._aggregation.take(len(self.summaries), self.summaries[-1]):
                self.published[topic].append(record)
                if topic == "calibration" and self._obeying:
                    self._live.apply_calibration(record)
        return decisions

    def label(self, id: str, question: str, value: Any) -> None:
        entry = self.entries.pop(id)
        if verdict := labels.verdict_on(
            entry, Label(id=id, question=question, value=value), self._pipeline.plan.types[question]
        ):
            self._summary.verdicts.append(verdict)
        self._live.models.teach(question, id, Lesson(entry["rows"][question], value))
