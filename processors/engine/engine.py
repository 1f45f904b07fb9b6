"""The engine: inputs and committed state in, effects out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, assert_never

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.course import Course
from vouchline.processors.engine import case_codec
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.decoding import InputDecoder
from vouchline.processors.engine.effects import DeadLetter, Decided, Effects, HandOver, TraceWrite
from vouchline.processors.engine.emissions import emit
from vouchline.processors.engine.erasure import erase
from vouchline.processors.engine.expiry import expire
from vouchline.processors.engine.following import follows, with_lineage
from vouchline.processors.engine.inputs import (
    CalibrationInput,
    CaseInput,
    ErasureInput,
    EventInput,
    IndexInput,
    Input,
    LabelInput,
    MessageInput,
    ReleaseInput,
    RequestInput,
    TimerInput,
)
from vouchline.processors.engine.labels import index_case, receive_label, report_expired_labels
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.ordering.gathering import Gathering
from vouchline.processors.engine.ordering.messages import SEQUENCER, Fill, Reply, Settle, Tally, Turn, Withdraw
from vouchline.processors.engine.ordering.rows import kind_of_row
from vouchline.processors.engine.parking import GATE_PARTITION, PARKED, keep_copy, keep_ticket, take_back, wake
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.publishing import publish_review
from vouchline.processors.engine.repeats import Admitted, admit_events, release, sequence_event
from vouchline.processors.engine.reviews import case_entry
from vouchline.processors.engine.revisions.alarms import ALARM, ring
from vouchline.processors.engine.revisions.handling import give_up_request, handle
from vouchline.processors.engine.revisions.requests import Abandon, Park
from vouchline.processors.engine.revisions.runs import LOST_AFTER, is_in_vain, result_of_run
from vouchline.processors.engine.revisions.theme_queues import IN_THEME, THEME, call_at_queue
from vouchline.processors.engine.routing import Leg, Router
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.engine.versions import Canary, EitherDecoder, Version, Versions
from vouchline.processors.execution.async_calls import MAX_CONCURRENCY
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.learning.ring_rows import RING, delete_ring
from vouchline.processors.state.partitioned import CommittedState, Partitioning
from vouchline.processors.tables.joins import Tables, join
from vouchline.schemas import chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import Registry
from vouchline.schemas.record_json import record_to_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import now, parse

MODEL_BATCH = 256
"""How many cases a model is given at once."""

_MOST_ROUNDS = 256
"""How many cases of one key a step decides one after another, each waiting for the answer to the last."""
_ROUNDS_TIME = 100
"""The milliseconds after which it starts no further round, as slow parts would then add up to a hang."""

_Cases = dict[tuple[Version, Leg], list[Admitted]]
"""Cases, by the version that decides them and the stages that they will run."""


class _NotHeld:
    """The global partition's state, for a driver that does not hold it. No case that needs it is sent there."""

    def get(self, key: bytes) -> bytes | None:
        raise LookupError("this worker does not hold the global partition")

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        raise LookupError("this worker does not hold the global partition")


class Engine:
    """Decides all that happens to a case. It keeps nothing between steps, and changes nothing outside.

    A driver delivers inputs and applies the effects. `last_stage` is the last of the four fast stages that this
    driver runs. `registry` has the schemas of Avro inputs. `random` gives 16 bytes, for a case id or a salt.
    A `canary` decides its share of the keys in place of `app`.
    """

    def __init__(
        self,
        app: CompiledApp,
        models: ModelRegistry,
        partitioning: Partitioning,
        *,
        last_stage: str = "dispatch",
        registry: Registry | None = None,
        tables: Tables | None = None,
        clock: Callable[[], int] = now,
        random: Callable[[], bytes] = chain.fresh,
        canary: Canary | None = None,
    ) -> None:
        self.app = app
        self.models = models
        self.clock = clock
        self._partitioning = partitioning
        self._random = random
        self._tables = tables

        def version(app: CompiledApp, models: ModelRegistry) -> Version:
            return Version(app, models, InputDecoder(app, registry), Router(app.plan, partitioning, last_stage))

        running = version(app, models)
        if canary:
            trial = replace(version(canary.app, canary.models), mark=canary.mark, counted_fields=canary.counted_fields)
            self.versions = Versions(running, trial, canary.shared, EitherDecoder(app, trial.decoder, registry))
        else:
            self.versions = Versions(running, None, app, running.decoder)

    def step(self, inputs: Sequence[Input], state: CommittedState) -> Effects:
        """Handle a batch of inputs in order. It runs the app's code, so it may raise, hang or end the process."""
        step = self.begin(state)
        shared_state = step.state.get(self._partitioning.global_partition) or _NotHeld()
        contexts = {
            version: LiveContext(version.models, shared_state, self.app.horizon, self.clock, has_timers=True)
            for version in self.versions.all
        }
        rounds = _rounds_for(inputs)
        if not rounds:
            step.exchange.mail.replies_at_once = False
        gathering = Gathering(step)
        cases = self._receive(step, inputs, contexts[self.versions.running], gathering)
        while cases:
            rounds -= 1
            if step.app.plan.series and (rounds <= 0 or self.clock() - step.now > _ROUNDS_TIME):
                step.exchange.mail.replies_at_once = False
            for (version, leg), admitted in cases.items():
                self._advance(step.under(version), version, leg, admitted, contexts[version])
            cases = defaultdict(list)
            self._add_new(gathering.take_ready(), cases)  # those that waited for the answers just given
        if step.app.plan.counted_outcomes:
            report_expired_labels(step)
        return step.finish()

    def begin(self, state: CommittedState) -> EngineStep:
        """A step that has handled nothing yet."""
        return EngineStep(self.versions, self._partitioning, state, self.clock(), self._random, self._tables)

    def _add_new(self, admitted: list[Admitted], cases: _Cases) -> None:
        if self.versions.canary:
            for one in admitted:
                version = self.versions.for_mark(one[0].canary)
                cases[version, version.router.new_case].append(one)
        elif admitted:
            cases[self.versions.running, self.versions.running.router.new_case] += admitted

    def version_of(self, case: Case | bytes) -> Version:
        """The version that goes on with a case in flight."""
        return self.versions.for_mark(case_codec.canary_of(case) if self.versions.canary else None)

    def step_size(self, waiting: int) -> int:
        """How many of the `waiting` inputs one step should take. A few stay in the processor's cache throughout."""
        if any(version.app.plan.limited for version in self.versions.all):
            return max(waiting, 1)  # a limited answer is shared out among the cases of one step
        return MODEL_BATCH if self.versions.shared.plan.has_models else MAX_CONCURRENCY

    def repair(self, parked: CaseInput, on_unpacked: Callable[[], None] = lambda: None) -> Effects:
        """Ask the slow path about one case, and send it back to the gate. Threads may call it at once.

        `on_unpacked` is called before the slow path is asked, for a driver that times the two apart.
        """
        version = self.version_of(parked.case)
        case, must_restart = _unpack(version, parked)
        on_unpacked()
        if must_restart:
            return self.return_unrepaired(parked)
        context = LiveContext(version.models, _NotHeld(), self.app.horizon, self.clock)
        version.app.pipeline.run([case], ["repair"], context)
        effects = Effects()
        self._seal(version.app.pipeline, case, self.clock(), effects)
        effects.hand_overs.append(HandOver(GATE_PARTITION, CaseInput(parked.record, "gate", case)))
        return effects

    def return_unrepaired(self, parked: CaseInput) -> Effects:
        """Send a case back to the gate as it came. That starts it again under its own catalog, or asks a person."""
        return Effects(hand_overs=[HandOver(GATE_PARTITION, parked._replace(stop="gate"))])

    def give_up(self, failed: EventInput | LabelInput | CaseInput | RequestInput, reason: str) -> Effects:
        """Make a dead letter of an input that cannot be handled. It runs none of the app's code."""
        effects = Effects()
        if not isinstance(failed, RequestInput):
            self._give_up(failed, reason, effects)
        elif isinstance(failed.request, Park):
            self._give_up(CaseInput(failed.record, "inbox", failed.request.packed.encode()), reason, effects)
        else:
            give_up_request(failed, self._partitioning.partition_for(failed.event_id), reason, effects)
        return effects

    def give_up_message(self, failed: MessageInput, reason: str, state: CommittedState) -> Effects:
        """Deal with a message that could not be handled alone. It runs none of the app's code.

        The fault may lie with a case that the message only lets go on, so that is sent on as a record of its own.
        """
        step = self.begin(state)
        step.exchange.mail.replies_at_once = False
        step.exchange.note_arrival(failed)
        message = failed.message
        if isinstance(message, Reply) and not message.alone:
            step.exchange.mail.send(failed.partition, message._replace(alone=True))
        elif isinstance(message, Turn | Reply):
            Gathering(step).give_up(failed, reason)
        elif isinstance(message, Fill):
            step.exchange.backfill.give_up(message)
        else:
            step.exchange.deliver(failed)
        return step.finish()

    def _give_up(
        self, failed: EventInput | LabelInput | CaseInput, reason: str, effects: Effects, has_copy: bool = True
    ) -> None:
        if isinstance(failed, CaseInput):
            case_id, event_id, key, is_awaited, ticket, token = case_codec.identity(failed.case)
            if ticket and has_copy and not token:
                return  # the gate's copy goes on at the deadline
            if token:
                abandon = RequestInput(failed.record, event_id, case_id, Abandon(token))
                effects.hand_overs.append(HandOver(self._partitioning.partition_for(event_id), abandon))
                reason = f"the case {case_id} could not be decided again: {reason}"
                effects.dead_letters.append(DeadLetter(failed.record, "internal", reason))
                return
            released = ReleaseInput(failed.record, event_id, key, case_id)
            effects.hand_overs.append(HandOver(self._partitioning.partition_for(key), released))
            if self.versions.shared.plan.series or is_awaited:  # another version may have begun it
                effects.hand_overs.append(
                    HandOver(SEQUENCER, MessageInput(SEQUENCER, Withdraw(event_id, key, case_id)))
                )
        kind: Literal["label", "event"] = "label" if isinstance(failed, LabelInput) else "event"
        effects.dead_letters.append(DeadLetter(failed.record, kind, reason))

    def _receive(self, step: EngineStep, inputs: Sequence[Input], context: LiveContext, gathering: Gathering) -> _Cases:
        """Handle all that needs no stage, and return the cases that do."""
        cases: _Cases = defaultdict(list)
        events: list[EventInput] = []
        is_ordered = bool(step.app.plan.series)

        def admit() -> None:
            self._add_new(admit_events(step, events) + gathering.take_ready(), cases)
            events.clear()

        for one in inputs:
            match one:
                case EventInput() if is_ordered:
                    sequence_event(step, one.record)
                case EventInput():
                    events.append(one)
                case MessageInput():
                    step.exchange.note_arrival(one)
                    step.exchange.deliver(one)
                case CaseInput():
                    self._resume(step, one, cases)
                case LabelInput():
                    receive_label(step, one)
                case IndexInput():
                    index_case(step, one.record, one.event_id, one.entry)
                case RequestInput():
                    handle(step, one)
                case ReleaseInput():
                    admit()  # an event that came before it was a repeat
                    release(step, one)
                case ErasureInput():
                    admit()  # an event that came before it must not write its history afterwards
                    erase(step, one)
                case CalibrationInput():
                    self._calibrate(step, one.record, context)
                case TimerInput():
                    self._fire(step, one, gathering)
                case _:
                    assert_never(one)
        admit()
        return cases

    def _fire(self, step: EngineStep, timer: TimerInput, gathering: Gathering) -> None:
        """Expire the timer's entry, unless it has been deleted or given more time since the timer was set."""
        step.save(timer.partition)
        state = step.state[timer.partition]
        entry = state.entry(timer.key)
        if entry is None or entry.expires > timer.due:
            return
        kind = kind_of_row(entry.value)
        if kind is None:
            expire(self.app, state, timer.key, entry, step.effects)
        elif kind == ALARM:
            ring(step, timer.partition, timer.key, entry)
        elif kind == THEME:
            call_at_queue(step, timer.partition, timer.key, entry.value)
        elif kind == IN_THEME:
            state.delete(timer.key)
        elif kind == PARKED:
            step.effects.hand_overs.append(wake(state, timer.partition, timer.key, entry.value))
        elif kind == RING:
            delete_ring(state, timer.key)
        elif kind == "gathering":
            gathering.expire(timer.partition, timer.key)
        else:
            step.exchange.expire(timer.partition, timer.key, entry.value, timer.due)

    def _resume(self, step: EngineStep, parked: CaseInput, cases: _Cases) -> None:
        if ticket := case_codec.ticket_of(parked.case):
            if parked.stop != "gate":
                step.effects.hand_overs.append(HandOver(GATE_PARTITION, parked._replace(stop="gate")))
                return
            if not take_back(step.state[self._partitioning.global_partition], ticket):
                return
        version = self.version_of(parked.case)
        try:
            case, must_restart = _unpack(version, parked)
        except InvalidEvent as error:  # the app's model has changed, and refuses the event
            self._give_up(parked, str(error), step.effects, has_copy=False)
        else:
            if case.course:
                case.course.ticket = None
                if must_restart and case.course.revises and step.tables:
                    join(version.app.plan, version.app.plan.joined, case, step.tables)
            cases[version, version.router.resumed_case(parked.stop, restart=must_restart)].append((case, parked.record))

    def _calibrate(self, step: EngineStep, record: KafkaRecord, context: LiveContext) -> None:
        try:
            if self._partitioning.global_partition in step.state:
                context.apply_calibration(parse(record.value or b""))
        except (ValueError, LookupError, TypeError, AttributeError):
            step.effects.dead_letters.append(DeadLetter(record, "internal", "it is no calibration record"))

    def _advance(
        self, step: EngineStep, version: Version, leg: Leg, admitted: list[Admitted], context: LiveContext
    ) -> None:
        """Run the stages of one leg, and then publish each case or send it on."""
        cases = [case for case, _ in admitted]
        pipeline = step.app.pipeline
        is_watched = leg.at_gate and pipeline.plan.learned
        gated = {case: _gated_before(case) for case in cases if not _revises(case)} if is_watched else {}
        pipeline.run(cases, leg.stages, context)
        for case, before in gated.items():
            runs = case.model_runs.items()
            step.effects.gate_arrivals += [(name, run.proposal) for name, run in runs if name not in before]
        at = self.clock()
        for case, record in admitted:
            self._seal(pipeline, case, at, step.effects)
            course = case.course
            if course and course.parked_until:
                step.effects.retries += course.parked_for
                token = course.revises["token"] if course.revises else None
                parked = Park(course.parked_until, case_codec.pack(pipeline, case).decode(), token)
                handle(step, RequestInput(record, case.event_id, case.id, parked))
            elif stop := version.router.next_stop(leg, case):
                if stop == "repair" and course and course.cut_at:
                    self._keep_copy(step, case, record, course, course.cut_at)
                partition = GATE_PARTITION if stop == "gate" else chain.partition_of(case.id)
                step.effects.hand_overs.append(HandOver(partition, CaseInput(record, stop, case)))
            elif course and course.revises:
                revised = result_of_run(pipeline, case, at)
                if not is_in_vain(course.cause, revised.entry["values"]):
                    step.effects.later_runs.append(case)
                handle(step, RequestInput(record, case.event_id, case.id, revised))
            else:
                self._publish(step, case, record, at)

    def _keep_copy(self, step: EngineStep, case: Case, record: KafkaRecord, course: Course, deadline: int) -> None:
        """See that a case which is going to the slow path goes on at its deadline, whatever happens there."""
        gate, ticket = step.state[self._partitioning.global_partition], self._random().hex()
        if course.revises:
            course.ticket, until = ticket, min(deadline, step.now + LOST_AFTER)
            keep_ticket(gate, ticket, until + LOST_AFTER)
            copy = Park(until, case_codec.pack(step.app.pipeline, case).decode(), course.revises["token"], is_copy=True)
            handle(step, RequestInput(record, case.event_id, case.id, copy))
        else:
            keep_copy(gate, ticket, record, case_codec.pack(step.app.pipeline, case), deadline)
            course.ticket = ticket

    def _seal(self, pipeline: Pipeline, case: Case, at: int, effects: Effects) -> None:
        """A case keeps its links while another run of it could extend the chain first."""
        if not (case.course and (case.course.revises or case.course.ticket)) and case.pending_links:
            effects.traces.append(TraceWrite(case.id, case.event_id, pipeline.seal(case, at, self._random())))

    def _publish(self, step: EngineStep, case: Case, record: KafkaRecord, at: int) -> None:
        pipeline = step.app.pipeline
        decision = pipeline.decision(case, at)
        if upstream := pipeline.reader.upstream_in(case.event):
            record = with_lineage(record, upstream.lineage)
        step.effects.decisions.append(Decided(decision, record, case))
        entry = case_entry(pipeline.plan, case, decision, at)
        if "decision" in entry:
            entry["echo"] = record_to_json(record._replace(value=None))
            publish_review(step, entry, None)
        if upstream:  # it is emitted when it is filed, in the light of the case that it supersedes
            entry["follows"] = follows(upstream, record, decision)
        elif pipeline.plan.emits:
            emit(step, entry, decision, record)
        for awaited in case.awaited:  # before a waiting ruling can revise the answer
            answer = awaited.value_for(pipeline.plan.renames.first_values(entry["values"]).get(awaited.question))
            step.exchange.mail.send(awaited.slot.partition, Settle(awaited.slot, answer))
        index_case(step, record, case.event_id, entry)


def _unpack(version: Version, parked: CaseInput) -> tuple[Case, bool]:
    """The case, and whether it must start again from extraction, as when another catalog began it."""
    if not isinstance(parked.case, bytes):
        return parked.case, False
    case, must_restart = case_codec.unpack(version.app.pipeline, parked.case)
    if must_restart:
        case.canary = version.mark
    return case, must_restart


def _revises(case: Case) -> bool:
    return bool(case.course and case.course.revises)


def _gated_before(case: Case) -> Sequence[str]:
    """The questions whose proposals have met the gate, for a case that comes back from the slow path or a retry."""
    if case.referred:
        return list(case.model_runs)
    return list(case.course.decided) if case.course else ()


def _rounds_for(inputs: Sequence[Input]) -> int:
    """How many times over a step may decide the cases that have become ready.

    A record that fails alone is blamed for it, so a lone one has only its own case decided. A timer has none.
    """
    if inputs and isinstance(inputs[0], TimerInput):
        return 0
    if len(inputs) != 1:
        return _MOST_ROUNDS
    (only,) = inputs
    message = only.message if isinstance(only, MessageInput) else None
    if isinstance(message, Reply) and not message.alone:
        return _MOST_ROUNDS  # if it fails, it is tried again as `alone`
    return 1 if isinstance(only, EventInput) or isinstance(message, Turn | Tally | Reply) else 0
