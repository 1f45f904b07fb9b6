"""The roles: which stages each runs, what it reads, and where its cases go next."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from vouchline.processors import handover
from vouchline.processors.app import App
from vouchline.processors.case import Case
from vouchline.processors.dispatch.labels import entry_of
from vouchline.processors.dockets import waiting_in
from vouchline.processors.learning.live import Live
from vouchline.processors.learning.models import Models
from vouchline.processors.pipeline import STAGES
from vouchline.processors.waiting import AT_ONCE
from vouchline.processors.windows.summaries import BEAT, Summarizer, Summary
from vouchline.schemas.chain import partition_of
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Record
from vouchline.schemas.values import dump, now, parse
from vouchline.streams.batch import Batch, PartitionState
from vouchline.streams.follower import Follower
from vouchline.streams.intake import Decoders, Intake
from vouchline.streams.isolation import MAX_BATCH
from vouchline.streams.knowing import Knowing
from vouchline.streams.membership import LINGER
from vouchline.streams.outputs import Outputs, as_json, from_json, open_parcel
from vouchline.streams.pool import Pool
from vouchline.streams.reading import Place, Reader
from vouchline.streams.registry import registry_at
from vouchline.streams.topics import Topics

_DISPATCH = STAGES.index("dispatch")
_MODEL_BATCH, _MODEL_SECONDS = 256, 1.0
FUSED, REPAIR = "pipeline", "repair"
ROLES = {FUSED: STAGES} | {stage: (stage,) for stage in STAGES}

Arrivals = dict[tuple[int, bool], list[tuple[Case, Record]]]
"""Cases with their events, by the stage that they start at and by whether they came through the gate's lane."""


class Stages:
    """A role that runs consecutive stages. The fused one reads the topics between stages too, and all roles
    share one consumer group, so an app can go from split to fused and back with cases in flight.

    In an app that learns or has a limit, every case is dispatched from the gate topic: one partition, one ordered lane.
    """

    pool: Pool | None = None
    risky, linger = True, LINGER

    def __init__(self, app: App, role: str, topics: Topics, reader: Reader) -> None:
        self._pipeline, self._topics = app._pipeline, topics
        plan, registry = self._pipeline.plan, registry_at(reader.connection.registry)
        self._models = Models(self._pipeline)
        self._follower = Follower(reader, topics, self._models, slow=False) if plan.has_models else None
        self._knowing = Knowing(app.knowledge, reader, topics, app.name, fresh=False) if plan.knows else None
        self._decoders, self._outputs = Decoders(app, registry), Outputs(topics, app._output == "avro", registry)
        self._end = STAGES.index(ROLES[role][-1]) + 1
        self._events = topics["events"]
        self._inputs = {self._events: "event", topics["labels"]: "label"}
        self._starts = {topics[f"_{stage}"]: STAGES.index(stage) for stage in ROLES[role] if stage != STAGES[0]}
        if "dispatch" in ROLES[role]:
            # With no slow path, there is no repair role for the cases that an earlier catalog parked.
            self._starts |= {topics[short]: _DISPATCH for short in (["_gate"] if plan.slow else ["_gate", "_repair"])}
        self._summarizer = Summarizer(plan, app._reading[:3], app._window, len(reader.places(topics["events"])))
        self._beaten = 0
        # Like the gate's topic it has one partition, so the worker that holds the gate gets it.
        orders = [topics["calibration"]] if "dispatch" in ROLES[role] and self._summarizer.heading["promises"] else []
        first = [*self._inputs, topics["_inbox"]] if STAGES[0] in ROLES[role] else []

        self.group, self.version, self.changelog = app.name, app.version, topics["_state"]
        self.holders: Sequence[Place] = topics.holders
        self.subscriptions: Sequence[str] = [*first, *self._starts, *orders]
        waits = [capacity.wait.total_seconds() for question in plan.limited for capacity in question.capacities]
        self.gated, self.gathering = plan.in_one_lane, max(waits, default=0.0)
        self.least_batch = AT_ONCE if plan.timeouts else 1
        self.most_batch = _MODEL_BATCH if plan.has_models else MAX_BATCH
        self.waits = plan.timeouts + _MODEL_SECONDS * self.least_batch * (len(plan.learned) + len(plan.extractions))

    def refresh(self) -> None:
        if self._follower:
            self._follower.refresh()
        if self._knowing:
            self._knowing.refresh()

    def begin(self, batch: Batch) -> None:
        batch.records.append((self._topics["_catalogs"], self._pipeline.manifest, self.version.encode(), 0, None))

    def idle(self, quiet: Mapping[Place, int], batch: Batch) -> None:
        """Tell the windows which partitions they need not wait for."""
        beat, events = min(BEAT, self._summarizer.window), self._events
        idle = {str(partition): span for (topic, partition), span in quiet.items() if topic == events and span >= beat}
        if idle and batch.at - self._beaten >= beat:
            self._beaten = batch.at
            self._outputs.summary(batch, self._summarizer.heading | {"at": batch.at, "quiet": idle})

    def process(self, records: Sequence[Record], batch: Batch) -> None:
        summary = Summary(self._summarizer)
        intake = Intake(self._decoders, self._topics, self._outputs, self._models, batch, summary)
        live = Live(self._models, PartitionState(batch, self._topics.lane))
        # A few at a time stay in the processor's cache from the first stage to the last.
        step = len(records) or 1 if self._pipeline.plan.limited else _MODEL_BATCH if self._follower else AT_ONCE
        for first in range(0, len(records), step):
            self._advance(records[first : first + step], intake, live, batch)
        intake.save()
        self._outputs.summary(batch, summary.written(now()))
        batch.require_within(self._topics.max_bytes)

    def _advance(self, records: Sequence[Record], intake: Intake, live: Live, batch: Batch) -> None:
        arrivals: Arrivals = {}
        events: list[tuple[Record, int]] = []
        for record in records:
            try:
                if record.topic == self._events:
                    events.append((record, record.partition))
                elif record.topic == self._topics["calibration"]:
                    self._obey(record, live, batch)
                else:
                    self._receive(record, intake, events, arrivals)
            except InvalidEvent as error:
                self.bury(record, str(error), batch)
        _admit(events, intake, arrivals)
        for (start, in_lane), cases in arrivals.items():
            end = min(self._end, _DISPATCH) if self._pipeline.plan.in_one_lane and not in_lane else self._end
            fresh = [case for case, _ in cases if not case.referred] if in_lane else []
            self._pipeline.run([case for case, _ in cases], STAGES[start:end], live)
            for case in fresh:
                intake.summary.met(case)
            at = now()
            for case, _ in cases:
                self._outputs.trace(batch, case.id, self._pipeline.seal(case, at))
            for case, event in cases:
                if end < len(STAGES) or case.referred:
                    self._park(case, event, end, batch)
                else:
                    self._publish(case, event, at, intake, batch)

    def _obey(self, record: Record, live: Live, batch: Batch) -> None:
        try:
            if self._topics.lane in batch.owned:
                live.obey(parse(record.value or b""))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InvalidEvent("it is no calibration record") from None

    def _receive(self, record: Record, intake: Intake, events: list[tuple[Record, int]], arrivals: Arrivals) -> None:
        kind, original, body = self._open(record)
        if kind == "event":
            events.append((original, record.partition))
        elif kind == "case":
            case, restart = handover.unpack(self._pipeline, body)
            start, in_lane = 0 if restart else self._starts[record.topic], record.topic == self._topics["_gate"]
            arrivals.setdefault((start, in_lane), []).append((case, original))
        elif kind == "label":
            intake.label(original, record.partition)
        elif kind == "index":
            event_id, entry = parse(body)
            intake.index(event_id, entry, original)
        elif kind == "erasure":
            _admit(events, intake, arrivals)  # what came before it must not write its history afterwards
            intake.erase(parse(body), record.partition)
        else:
            intake.release(*parse(body))

    def _open(self, record: Record) -> tuple[str, Record, bytes]:
        kind = self._inputs.get(record.topic)
        return (kind, record, b"") if kind else open_parcel(record.value)

    def _park(self, case: Case, event: Record, end: int, batch: Batch) -> None:
        if end == _DISPATCH and self._pipeline.plan.in_one_lane:
            topic, partition = "_gate", 0
        else:
            topic, partition = f"_{STAGES[end]}" if end < len(STAGES) else "_repair", partition_of(case.id)
        self._outputs.parcel(batch, topic, partition, "case", event, handover.pack(self._pipeline, case))

    def _publish(self, case: Case, event: Record, at: int, intake: Intake, batch: Batch) -> None:
        outputs, decision = self._outputs, self._pipeline.decision(case, at)
        outputs.decision(batch, decision, event)
        entry = entry_of(self._pipeline.plan, case, decision, at)
        intake.summary.decided(case, event)
        if "review" in entry:
            intake.summary.reviews += 1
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


def _admit(events: list[tuple[Record, int]], intake: Intake, arrivals: Arrivals) -> None:
    if opened := intake.events(events):
        arrivals.setdefault((0, False), []).extend(opened)
    events.clear()
