"""Emitting: which records a decision, or a revision of one, adds to the user's own topics."""

from collections.abc import Mapping
from typing import Any

from vouchline.processors.catalog.emits import PlannedEmit
from vouchline.processors.catalog.steps import Step
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.effects import DeadLetter, Effects, Emission
from vouchline.processors.engine.emit_inputs import KeptInputs, NoValue
from vouchline.processors.engine.records import CaseEntry, DecisionRecord, LastEmitted, ReviewRecord
from vouchline.processors.engine.renaming import renamed_answers, renames_for
from vouchline.processors.engine.settled import event_kept_in, may_be_reopened
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.execution.executor import PART_ERRORS, message_of
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.emitted import ABOUT, FORMAT, Change, nested
from vouchline.schemas.records import Answer, KafkaRecord
from vouchline.schemas.values import dump, iso, show

FORGOTTEN = "its event revises one from before the horizon, and what was emitted of that is not known"


def emit(
    step: EngineStep,
    entry: CaseEntry,
    decision: DecisionRecord,
    record: KafkaRecord,
    review: ReviewRecord | None = None,
    may_run_code: bool = True,
) -> None:
    """Add what `decision` emits to the effects, and note it in `entry`. Call it once for each revision.

    It runs the app's code. `entry` must be as the revision leaves it: once no further one can come, what was kept for
    emits goes. `record` is the event's. `review` is the review as it was before the revision. Its event serves a case
    that was decided before the emit was declared.
    """
    if not may_run_code:
        why = "the app's code killed or hung the worker"
        step.effects.dead_letters += [not_emitted(one.spec.topic, decision, why) for one in step.app.plan.emits]
    elif step.app.plan.emits:
        Emitter(step.app, entry, decision, record, review or entry.get("review")).add_to(step.effects)
    if not may_be_reopened(entry):
        entry.pop("emit_inputs", None)
        if "follows" not in entry:
            entry.pop("emitted", None)


def withdraw(step: EngineStep, entry: CaseEntry, event_id: str, record: KafkaRecord) -> None:
    """Take back all that was emitted of a case whose event another app has withdrawn. It runs no user code."""
    step, emitted = step.for_entry(entry), entry.get("emitted", {})
    if emitted or entry["follows"].get("forgotten"):
        stand_in: DecisionRecord = {
            "format": FORMAT,
            "case": entry["case"],
            "id": event_id,
            "revision": 1 + max((last["revision"] for last in emitted.values()), default=0),
            "app": step.app.name,
            "version": step.app.version,
            "at": iso(step.now),
            "head": "",
            "answers": {},
        }
        Emitter(step.app, entry, stand_in, record, None).add_to(step.effects, matches_none=True)


def not_emitted(topic: str, decision: DecisionRecord, why: str) -> DeadLetter:
    """The dead letter of a revision that could not be emitted. Its key is the case, and its offset the revision."""
    case, revision = decision["case"], decision["revision"]
    place = KafkaRecord(topic, -1, revision, 0, case.encode(), None, {})
    return DeadLetter(place, "emit", f"revision {revision} of the case {case} was not emitted to {topic}: {why}")


class Emitter:
    """Compares one revision of a case with what has been emitted of it so far."""

    def __init__(
        self,
        app: CompiledApp,
        entry: CaseEntry,
        decision: DecisionRecord,
        record: KafkaRecord,
        review: ReviewRecord | None,
    ) -> None:
        self._plan = app.plan
        self._entry = entry
        self._decision = decision
        self._renames = renames_for(app.plan, entry)
        self._answers = renamed_answers(self._renames, decision["answers"])
        self._record = record
        event = review["event"] if review else event_kept_in(entry)
        self._inputs = KeptInputs(app.plan, app.reader, entry.get("emit_inputs", {}), event)

    def add_to(self, effects: Effects, *, matches_none: bool = False) -> None:
        for one in self._plan.emits:
            try:
                if emission := self._next_record(one, matches_none):
                    effects.emissions.append(emission)
            except NoValue as error:  # whether it matches is not known, so what was emitted before stands
                effects.dead_letters.append(not_emitted(one.spec.topic, self._decision, str(error)))

    def _next_record(self, one: PlannedEmit, matches_none: bool) -> Emission | None:
        spec, decision = one.spec, self._decision
        last = self._entry.get("emitted", {}).get(spec.topic)
        if last and spec.on_revision == "ignore":
            return None
        if "follows" in self._entry and self._entry["follows"].get("forgotten"):
            raise NoValue(FORGOTTEN)
        was = last["values"] if last else None
        now = None if matches_none else self._values(one)
        if _is_same(was and self._in_present_names(one, was), now):
            return None

        key = last["key"] if last else self._key(one)
        noted: LastEmitted = {
            "case": decision["case"],
            "revision": decision["revision"],
            "at": decision["at"],
            "key": key,
            "values": now,
        }
        self._entry.setdefault("emitted", {})[spec.topic] = noted
        topic, value = spec.topic, None
        if was is None:
            value = self._enveloped(one, "new", nested(now or {}), None)
        elif spec.on_revision == "notice":
            # The values lie one level down, so that no reader can take a notice for a first record.
            topic, both = spec.notices, {"was": nested(was), "now": None if now is None else nested(now)}
            value = self._enveloped(one, "withdrawn" if now is None else "changed", both, last)
        elif now is not None:
            value = self._enveloped(one, "changed", nested(now), last)
        return Emission(topic, key.encode("latin-1"), value, decision, self._record)

    def _in_present_names(self, one: PlannedEmit, values: dict[str, Any]) -> dict[str, Any]:
        """An option that was renamed since it was emitted is no change of the case."""
        return {name: self._renames.answer(one.include.get(name, name), value) for name, value in values.items()}

    def _values(self, one: PlannedEmit) -> dict[str, Any] | None:
        """What the emit includes, or None if this revision does not match."""
        answers = self._answers
        for question in one.questions - one.whole_answers:
            if question in answers and answers[question]["status"] == "abstain":
                return None
        if not all(name in answers and answers[name]["status"] != "abstain" for name in one.builds_on):
            return None
        if one.when and not self._holds(one, one.when):
            return None
        values = {}
        for name, source in one.include.items():
            if source in one.questions:
                values[name] = answers[source]["value"] if source in answers else None
            else:
                values[name] = self._inputs.json(source, masked=source not in one.spec.unmasked)
        return values

    def _holds(self, one: PlannedEmit, when: Step) -> bool:
        answers, types = self._answers, self._plan.types
        asked = one.questions.intersection(when.reads)
        if not asked <= answers.keys():
            return False
        for name in asked:
            _require_present_option(name, types[name], answers[name]["value"])
        arguments = {name: self._inputs.typed(name, kind) for name, kind in one.when_inputs.items()}
        try:
            for name in asked:
                is_whole = name in one.whole_answers
                given = answers[name]
                arguments[name] = Answer.of(given, types[name]) if is_whole else types[name].typed(given["value"])
            result = when.call(*when.arguments(arguments))
        except PART_ERRORS as error:
            # Its message could spell a sensitive value in any way.
            detail = "" if self._plan.mask.names else f": {message_of(error)}"
            raise NoValue(f"when= raised {type(error).__name__}{detail}") from error
        if type(result).__name__ != "bool":  # numpy's has that name too
            raise NoValue(f"when= returned {type(result).__name__}, and not a bool")
        return bool(result)

    def _key(self, one: PlannedEmit) -> str:
        """The key of the case's records on the topic, with a character for each byte."""
        if one.spec.on_revision == "replace":
            return self._decision["case"]
        key = self._record.key
        if one.spec.key:
            value = self._inputs.json(one.spec.key, masked=False)
            key = None if value is None else value.encode() if isinstance(value, str) else dump(value)
        return (self._decision["id"].encode() if key is None else key).decode("latin-1")

    def _enveloped(
        self, one: PlannedEmit, change: Change, content: Mapping[str, Any], last: LastEmitted | None
    ) -> dict[str, Any]:
        decision = self._decision
        about = {
            "format": FORMAT,
            "app": decision["app"],
            "topic": one.spec.topic,
            "version": decision["version"],
            "at": decision["at"],
            "head": decision["head"],
        }
        if "follows" in self._entry:
            about["lineage"] = self._entry["follows"]["lineage"]
        if last:
            about["replaces"] = {"case": last["case"], "revision": last["revision"], "at": last["at"]}
        head = {"id": decision["id"], "case": decision["case"], "revision": decision["revision"], "change": change}
        return {**head, **content, ABOUT: about}


def _require_present_option(question: str, kind: AnswerType, value: Any) -> None:
    """`when` was not written for an option that the app has dropped, so its not matching would mean nothing."""
    if kind.is_one_option and value is not None and value not in kind.options:
        raise NoValue(f"{question} is {show(value)}, which is none of its options any more")


def _is_same(was: dict[str, Any] | None, now: dict[str, Any] | None) -> bool:
    """A name that a deploy has added to the emit, or taken from it, is no change of the case."""
    if was is None or now is None:
        return was is now
    return all(dump(was[name]) == dump(now[name]) for name in was.keys() & now.keys())
