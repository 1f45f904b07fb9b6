"""An app's stored cases, read back from its topics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain as chained
from typing import NamedTuple

from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.grouping import Piece, PieceKind, Stored, grouped
from vouchline.processors.audit.verify import ChainEntry, Finding
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.supplements import Supplement, is_supplement_key, read_supplements
from vouchline.schemas.values import dump, parse, show
from vouchline.streams.admin.erasure import erased_cases
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import SETTINGS, Topics, names_of

_MAX_IN_FLIGHT = 100_000  # undecided cases that `arriving` remembers
_VERSION_LENGTH = 64  # of a SHA-256 in hex. The catalogs topic has other keys too


class _Catalogs(NamedTuple):
    """The records of the catalogs topic that traces carry, by key."""

    manifests: dict[str, bytes]
    supplements: dict[str, bytes]

    def add(self, others: "_Catalogs") -> None:
        self.manifests.update(others.manifests)
        self.supplements.update(others.supplements)


class CaseReader:
    """Reads the trace, decisions and catalogs topics of an app, of which the name is enough.

    A caller that has its own copy of the trace up to the offsets `starts` passes what that copy has as `known`, and
    only the rest is read.
    """

    def __init__(
        self, reader: Reader, app: CompiledApp | str, starts: Mapping[TopicPartitionKey, int] | None = None
    ) -> None:
        self._reader = reader
        self._writes_avro = not isinstance(app, str) and app.output == "avro"
        self._names = {short: f"{app}.{short}" for short in SETTINGS} if isinstance(app, str) else names_of(app)
        self._starts = starts or {}
        self._trace_partitions = reader.places(self._names["trace"])
        self._framer = Framer("decision", self._names["decisions"], False, registry_at(reader.connection))

    def pieces(self) -> Iterator[Piece]:
        """Every record that the trace topic has now."""
        return _pieces(self._from_starts(self._trace_partitions))

    def cases_of(self, event_id: str, known: Iterable[Trace] = ()) -> list[str]:
        """The cases of the events with this id, or itself if it is a case's id. Raises VouchlineError for none."""
        if chain.is_case(event_id):
            return [event_id]
        needle = b'"id":' + dump(event_id)  # so that few records need parsing
        cases = dict.fromkeys(trace.case for trace in known)
        for case, _, key, value in self.pieces():
            if value and needle in value and key.endswith("/v0"):
                with suppress(ValueError, LookupError):
                    _salt, payloads = chain.read_values(value)
                    if parse(payloads[0])["id"] == event_id:
                        cases[case] = None
        if not cases:
            raise VouchlineError(f"{self._names['trace']} has no case with the id {show(event_id)}")
        return list(cases)

    def traces(self, cases: Sequence[str], known: Iterable[Trace] = ()) -> list[Trace]:
        """The trace of each case. It reads their partitions whole. Raises VouchlineError for an unknown case."""
        traces = {case: Trace(case, {}) for case in cases} | {trace.case: trace for trace in known}
        wanted = {chain.partition_of(case) for case in cases if chain.is_case(case)}
        places = [(topic, partition) for topic, partition in self._trace_partitions if partition in wanted]
        for case, _, key, value in _pieces(self._from_starts(places)):
            if trace := traces.get(case):
                trace.records[key] = value
        manifests, supplements = self._catalogs()
        for trace in traces.values():
            trace.manifests |= manifests
            trace.supplements |= supplements
            self._restore_tombstone(trace)
            if not trace.records:
                raise VouchlineError(f"{self._names['trace']} has no case {show(trace.case)}")
        return list(traces.values())

    def everything(
        self, others: Iterable[Piece] = (), manifests: Mapping[str, bytes] = {}, supplements: Mapping[str, bytes] = {}
    ) -> Iterator[Stored]:
        """Every case with its decisions, also while workers add more. `others` are an archive's or the notary's."""
        known = _Catalogs(dict(manifests), dict(supplements))
        for stored in grouped(chained(others, self._trace_and_decisions(known)), *known):
            self._restore_tombstone(stored.trace)
            yield stored

    def begun(self) -> Iterator[Stored]:
        """Each case that began at the offsets `starts` or later, with its catalogs and without its decisions."""
        known = _Catalogs({}, {})

        def pieces() -> Iterator[Piece]:
            yield from self.pieces()
            known.add(self._catalogs())

        for stored in grouped(pieces(), *known):
            if f"{stored.trace.case}/0" in stored.trace.records or stored.archive:
                self._restore_tombstone(stored.trace)
                yield stored

    def _restore_tombstone(self, trace: Trace) -> None:
        """Once Kafka has dropped its tombstones, only the erasure's record tells an erased case from a damaged one."""
        values = f"{trace.case}/v0"
        if values not in trace.records and trace.records.get(f"{trace.case}/0") and trace.case in self._erased:
            trace.records[values] = None

    @cached_property
    def _erased(self) -> set[str]:
        """A tombstone stays for long after its erasure, so one reading serves for as long as this reader does."""
        return erased_cases(self._reader, Topics(self._names, 0, 0))

    def replayed(self, replay: Callable[[Trace, list[ChainEntry]], Finding]) -> Iterator[Finding]:
        """The finding on every case. `replay` runs one again."""
        return (examine(stored, replay) for stored in self.everything())

    def _trace_and_decisions(self, known: _Catalogs) -> Iterator[Piece]:
        """Both topics, in an order in which a running app leaves no case half read. Then it adds to `known`."""
        reader = self._reader
        decisions = reader.places(self._names["decisions"])
        # 1. The trace. All that was committed with it is then on the decisions topic, unless that has lost its start.
        first_ends = reader.ends(self._trace_partitions)
        has_all_decisions = not any(reader.beginnings(decisions).values())
        yield from _pieces(reader.between({}, first_ends), PieceKind.DUE if has_all_decisions else PieceKind.TRACE)
        # 2. The decisions. All that was committed with them is then on the trace.
        yield from map(self._decision, reader.between({}, reader.ends(decisions)))
        second_ends = reader.ends(self._trace_partitions)
        yield from _pieces(reader.between(first_ends, second_ends))
        # 3. That may have ended between a case's values and their links. Take those links, and nothing newer.
        newer = set()
        for case, kind, key, value in _pieces(reader.between(second_ends, reader.ends(self._trace_partitions))):
            if "/v" in key:
                newer.add(case)
            elif case not in newer:
                yield case, kind, key, value
        known.add(self._catalogs())

    def _decision(self, record: KafkaRecord) -> Piece:
        """A record of the decisions topic. An unreadable one gets a case of its own, which no chain vouches for."""
        value = record.value or b""
        if self._writes_avro and not self._reader.connection.registry and value.startswith(b"\0"):
            raise VouchlineError("the decisions are in Confluent's framing; name their schema registry with --registry")
        with suppress(InvalidEvent, ValueError, LookupError, TypeError, AttributeError):
            decision = self._framer.decode(value)
            if type(decision["case"]) is str and type(decision["revision"]) is int:
                return decision["case"], PieceKind.DECISION, record.place, dump(decision)
        return record.place, PieceKind.DECISION, record.place, b'{"revision":0}'

    def arriving(self) -> Iterator[Trace]:
        """Each case that begins from now on, once it is dispatched."""
        starts = self._reader.ends(self._trace_partitions)
        return self._dispatched(self._reader.follow(self._names["trace"], None, starts), self._catalogs())

    def _dispatched(self, records: Iterable[KafkaRecord], known: _Catalogs) -> Iterator[Trace]:
        """Collect each case's records from its first values on, and yield it at its dispatch link."""
        in_flight: dict[str, Trace] = {}
        for case, _, key, value in _pieces(records):
            if not value:
                continue
            if key.endswith("/v0"):
                in_flight[case] = Trace(case, {}, *known)
                if len(in_flight) > _MAX_IN_FLIGHT:
                    del in_flight[next(iter(in_flight))]  # the oldest
            if case not in in_flight:
                continue
            in_flight[case].records[key] = value
            with suppress(ValueError):  # from a record that is no link
                link = chain.read_link(value)
                if link.stage == "dispatch":
                    if link.version.hex() not in known.manifests:
                        known.add(self._catalogs())
                    yield in_flight.pop(case)

    def manifests(self) -> dict[str, bytes]:
        """The manifest of each catalog, by its version. All are read, as a new case may have an old catalog."""
        return self._catalogs().manifests

    def _catalogs(self) -> _Catalogs:
        records = self._reader.whole(self._names["_catalogs"])
        latest = {key: value for _, _, key, value in _pieces(records)}
        kept = {key: value for key, value in latest.items() if value is not None}
        manifests = {key: value for key, value in kept.items() if len(key) == _VERSION_LENGTH}
        return _Catalogs(manifests, {key: value for key, value in kept.items() if is_supplement_key(key)})

    def supplements(self) -> list[Supplement]:
        """The supplements to the manifests, in the order in which each last started."""
        records = self._reader.whole(self._names["_catalogs"])
        return read_supplements((key, value) for _, _, key, value in _pieces(records))

    def _from_starts(self, places: Iterable[TopicPartitionKey]) -> Iterator[KafkaRecord]:
        """The records of these partitions that the caller has no copy of."""
        return self._reader.between(self._starts, self._reader.ends(places))


def _pieces(records: Iterable[KafkaRecord], kind: int = PieceKind.TRACE) -> Iterator[Piece]:
    """Records whose keys start with a case's id, as pieces."""
    for record in records:
        key = (record.key or b"").decode(errors="replace")
        yield key.partition("/")[0], kind, key, record.value
