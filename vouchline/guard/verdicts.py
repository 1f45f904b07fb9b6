"""Where a guard's runner gets its verdicts: from the engine on a journal file, or from the workers on Kafka."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.audit.verify import last_run, read_chain
from vouchline.processors.drivers.local import LocalDriver, local_record
from vouchline.processors.drivers.stored_cases import entry_from_trace
from vouchline.processors.engine.effects import Effects
from vouchline.processors.engine.inputs import EventInput, IndexInput, Input, LabelInput
from vouchline.processors.engine.rulings import not_open
from vouchline.processors.knowledge.store import Knowledge
from vouchline.processors.systems.guard.journal import FileJournal, Journal
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.record_json import record_to_json
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import dump, iso, now

if TYPE_CHECKING:
    from vouchline.streams.client.client import Client


class Verdicts(Protocol):
    @property
    def journal(self) -> Journal:
        """Where the runs of allowed calls are recorded."""

    @property
    def knowledge(self) -> Knowledge:
        """The knowledge that the verdicts rest on."""

    def decide(self, event: dict[str, Any], wait: float) -> Decision:
        """The latest revision for a call, which is decided if it is new. It may `wait` some seconds for a ruling."""

    def rule(self, label: Label) -> None:
        """Give a person's ruling on a call that is in review."""

    def traces(self) -> list[Trace]:
        """The traces that are kept with the journal."""


class FileVerdicts:
    """The engine runs in this process. Each call and each ruling is one transaction on the journal's file."""

    def __init__(self, guard: AppRuntime, path: Path) -> None:
        self._guard = guard
        self.journal = FileJournal(path)
        self._file = self.journal.cases

    @property
    def knowledge(self) -> Knowledge:
        return self._guard.compiled.knowledge

    def decide(self, event: dict[str, Any], wait: float) -> Decision:
        # The file keeps a verdict for good, which is longer than the engine remembers an id.
        with self._file.transaction():
            if not self._file.traces(event["id"]):
                self._run(EventInput(local_record(dump(event), now()), 0))
            return self._latest_decision(self._trace_of(event["id"]))

    def rule(self, label: Label) -> None:
        with self._file.transaction():
            trace = self._trace_of(label.id)
            # Version 0.1.0 may share the file, and it writes a ruling to the trace alone.
            if self._latest_decision(trace)[label.question].by == "human":
                raise not_open(label.question)
            # In a journal an id has one case, so the label need not name it.
            record = local_record(dump(label.model_copy(update={"case": None})), now())
            steps = self._run(LabelInput(record, 0))
            if not any(effects.joined or effects.skips for effects in steps):
                # The label waits for an entry that the file lacks: version 0.1.0 wrote none, or it has expired.
                entry = entry_from_trace(self._guard.compiled.pipeline, trace)
                if "review" in entry:
                    entry["echo"] = record_to_json(record._replace(value=None))
                steps = self._run(IndexInput(record, label.id, entry))
            if not any(effects.decisions for effects in steps):
                raise not_open(label.question)

    def traces(self) -> list[Trace]:
        return self._file.traces()

    def _run(self, given: Input) -> list[Effects]:
        """There is no topic for dead letters, so one is raised, which also rolls back the transaction."""
        steps = LocalDriver(self._guard.engine, self._file).run(given)
        for effects in steps:
            for letter in effects.dead_letters:
                raise InvalidEvent(letter.reason)
        return steps

    def _trace_of(self, event_id: str) -> Trace:
        for trace in self._file.traces(event_id):
            return trace
        raise VouchlineError(f"the journal has no call {event_id}")

    def _latest_decision(self, trace: Trace) -> Decision:
        links = last_run(read_chain(trace))
        last = links[-1]
        record = {
            "case": trace.case,
            "id": links[0].values()["id"],
            "revision": sum(link.link.stage == "review" for link in links),
            "app": self._guard.compiled.name,
            "version": last.link.version.hex(),
            "at": iso(last.link.at),
            "head": last.hash.hex(),
            "answers": last.values()["answers"],
        }
        return Decision.of(record, self._guard.compiled.plan.types, trace)


class KafkaVerdicts:
    """The guard's workers decide. `timeout` is how many seconds they may take."""

    def __init__(self, client: "Client", timeout: float) -> None:
        # A guard with a journal file loads no Kafka client.
        from vouchline.streams.client.client import connection_of
        from vouchline.streams.client.guard_rpc import Replies, TopicJournal

        self._client = client
        self._timeout = timeout
        self._replies = Replies(connection_of(client))
        self.journal = TopicJournal(connection_of(client))

    @property
    def knowledge(self) -> Knowledge:
        return self._client.knowledge

    def decide(self, event: dict[str, Any], wait: float) -> Decision:
        return self._replies.ask(event, self._timeout, wait)

    def rule(self, label: Label) -> None:
        self._client.label(label.id, label.question, label.value, by=label.by, case=label.case)

    def traces(self) -> list[Trace]:
        return []
