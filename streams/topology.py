"""The roles: which stages each runs, what it reads, and where its cases go next."""

from collections.abc import Sequence
from contextlib import suppress

from vouchline.processors import handover
from vouchline.processors.app import App
from vouchline.processors.case import Case
from vouchline.processors.dispatch.labels import entry_of
from vouchline.processors.dockets import waiting_in
from vouchline.processors.pipeline import STAGES
from vouchline.processors.waiting import AT_ONCE
from vouchline.schemas.chain import partition_of
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import Registry
from vouchline.schemas.records import Record
from vouchline.schemas.values import dump, now, parse
from vouchline.streams.batch import Batch
from vouchline.streams.intake import Decoders, Intake
from vouchline.streams.outputs import Outputs, as_json, from_json, open_parcel
from vouchline.streams.topics import Topics

_ORDER = tuple(STAGES)
FUSED = "pipeline"
ROLES = {FUSED: _ORDER} | {stage: (stage,) for stage in _ORDER}


class Stages:
    """A role that runs consecutive stages. The fused one reads the topics between stages too, and all roles
    share one consumer group, so an app can go from split to fused and back with cases in flight."""

    def __init__(self, app: App, role: str, topics: Topics, registry: Registry | None) -> None:
        self._pipeline, self._topics = app._pipeline, topics
        self._decoders, self._outputs = Decoders(app, registry), Outputs(topics, app._output == "avro", registry)
        self._end = _ORDER.index(ROLES[role][-1]) + 1
        self._inputs = {topics["events"]: "event", topics["labels"]: "label"}
        self._starts = {topics[f"_{stage}"]: _ORDER.index(stage) for stage in ROLES[role] if stage != _ORDER[0]}
        first = [*self._inputs, topics["_inbox"]] if _ORDER[0] in ROLES[role] else []

        self.group, self.version = app.name, app.version
        self.subscriptions: Sequence[str] = [*first, *self._starts]
        self.waits = self._pipeline.plan.timeouts
        self.least_batch = AT_ONCE if self.waits else 1

    def begin(self, batch: Batch) -> None:
        batch.records.append((self._topics["_catalogs"], self._pipeline.manifest, self.version.encode(), 0, None))

    def process(self, records: Sequence[Record], batch: Batch) -> None:
        intake = Intake(self._decoders, self._topics, self._outputs, batch)
        # A few at a time stay in the processor's cache from the first stage to the last.
        for first in range(0, len(records), AT_ONCE):
            self._advance(records[first : first + AT_ONCE], intake, batch)
        intake.save()
        batch.require_within(self._topics.max_bytes)

    def _advance(self, records: Sequence[Record], intake: Intake, batch: Batch) -> None:
        arrivals: dict[int, list[tuple[Case, Record]]] = {}
        for record in records:
            try:
                self._receive(record, intake, arrivals)
            except InvalidEvent as error:
                self.bury(record, str(error), batch)
        for start, cases in arrivals.items():
            self._pipeline.run([case for case, _ in cases], _ORDER[start : self._end])
            at = now()
            for case, event in cases:
                self._send_on(case, event, at, intake, batch)

    def _receive(self, record: Record, intake: Intake, arrivals: dict[int, list[tuple[Case, Record]]]) -> None:
        kind, original, body = self._open(record)
        if kind == "event":
            if case := intake.event(original, record.partition):
                arrivals.setdefault(0, []).append((case, original))
        elif kind == "case":
            case, restart = handover.unpack(self._pipeline, body)
            arrivals.setdefault(0 if restart else self._starts[record.topic], []).append((case, original))
        elif kind == "label":
            intake.label(original, record.partition)
        elif kind == "index":
            event_id, entry = parse(body)
            intake.index(event_id, entry, original)
        else:
            intake.release(*parse(body))

    def _open(self, record: Record) -> tuple[str, Record, bytes]:
        kind = self._inputs.get(record.topic)
        return (kind, record, b"") if kind else open_parcel(record.value)

    def _send_on(self, case: Case, event: Record, at: int, intake: Intake, batch: Batch) -> None:
        pipeline, outputs = self._pipeline, self._outputs
        outputs.trace(batch, case.id, pipeline.seal(case, at))
        if self._end < len(_ORDER):
            packed = handover.pack(pipeline, case)
            outputs.parcel(batch, f"_{_ORDER[self._end]}", partition_of(case.id), "case", event, packed)
            return
        decision = pipeline.decision(case, at)
        outputs.decision(batch, decision, event)
        entry = entry_of(case, decision)
        if "review" in entry:
            entry["echo"] = as_json(event._replace(value=None))
            outputs.review(batch, case.id, entry["review"])
        intake.index(case.event_id, entry, event)

    def bury(self, record: Record, reason: str, batch: Batch) -> None:
        with suppress(ValueError):  # from a parcel that cannot be opened
            kind, original, body = self._open(record)
            if kind == "case":
                event_id, key = handover.identity(body)
                bare = original._replace(key=None, value=None, headers={})
                self._outputs.parcel(batch, "_inbox", self._topics.home(key), "release", bare, dump((event_id, key)))
            if kind in ("event", "case", "label"):
                self._outputs.dead(batch, "label" if kind == "label" else "event", original, reason)
                return
        self._outputs.dead(batch, "internal", record, reason)

    def expire(self, value: bytes, batch: Batch) -> None:
        for waiting in waiting_in(value):
            self._outputs.dead(batch, "label", from_json(waiting), "no case with its id came within the horizon")
