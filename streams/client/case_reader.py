"""An app's stored cases, read back from its topics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain as chained

from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.grouping import Piece, PieceKind, Stored, grouped
from vouchline.processors.audit.verify import ChainEntry, Finding
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump, parse, show
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import names_of

_IN_FLIGHT = 100_000


class CaseReader:
    """`starts` are the offsets up to which the caller has a copy, from which it passes what is `known`."""

    def __init__(self, reader: Reader, app: CompiledApp, starts: Mapping[TopicPartitionKey, int] | None = None) -> None:
        self._reader, self._app, self._names, self._starts = reader, app, names_of(app), starts or {}
        self._places = reader.places(self._names["trace"])
        self._framer = Framer("decision", self._names["decisions"], False, registry_at(reader.connection.registry))

    def pieces(self) -> Iterator[Piece]:
        """The trace, as it is now."""
        return _pieces(self._rest(self._places), PieceKind.TRACE)

    def cases_of(self, event_id: str, known: Iterable[Trace] = ()) -> list[str]:
        """The cases of the events with this id. A case's own id stands for itself."""
        if chain.is_case(event_id):
            return [event_id]
        needle, cases = b'"id":' + dump(event_id), dict.fromkeys(trace.case for trace in known)
        for case, _, key, value in self.pieces():
            if value and needle in value and key.endswith("/v0"):
                with suppress(ValueError, LookupError):
                    if parse(chain.read_values(value)[1][0])["id"] == event_id:
                        cases[case] = None
        if not cases:
            raise VouchlineError(f"{self._names['trace']} has no case with the id {show(event_id)}")
        return list(cases)

    def traces(self, cases: Sequence[str], known: Iterable[Trace] = ()) -> list[Trace]:
        traces = {case: Trace(case, {}) for case in cases} | {trace.case: trace for trace in known}
        partitions = {chain.partition_of(case) for case in cases if chain.is_case(case)}
        for case, _, key, value in _pieces(
            self._rest(at for at in self._places if at[1] in partitions), PieceKind.TRACE
        ):
            if trace := traces.get(case):
                trace.records[key] = value
        manifests = self.manifests()
        for trace in traces.values():
            trace.manifests |= manifests
            if not trace.records:
                raise VouchlineError(f"{self._names['trace']} has no case {show(trace.case)}")
        return list(traces.values())

    def everything(self, others: Iterable[Piece] = (), manifests: Mapping[str, bytes] = {}) -> Iterator[Stored]:
        """Every case, also while workers are adding more. `others` are an archive's, or the notary's."""
        known = dict(manifests)
        return grouped(chained(others, self._with_decisions(known)), known)

    def replayed(self, replay: Callable[[Trace, list[ChainEntry]], Finding]) -> Iterator[Finding]:
        """The finding on every case. `replay` runs one again."""
        return (examine(stored, replay) for stored in self.everything())

    def _with_decisions(self, manifests: dict[str, bytes]) -> Iterator[Piece]:
        reader, decisions = self._reader, self._reader.places(self._names["decisions"])
        # 1. The trace. All that was committed with it is then on the decisions topic, unless that has lost its start.
        first, complete = reader.ends(self._places), not any(reader.beginnings(decisions).values())
        yield from _pieces(reader.between({}, first), PieceKind.DUE if complete else PieceKind.TRACE)
        # 2. The decisions. All that was committed with them is then on the trace.
        yield from map(self._decision, reader.between({}, reader.ends(decisions)))
        second = reader.ends(self._places)
        yield from _pieces(reader.between(first, second), PieceKind.TRACE)
        # 3. That may have ended between a case's values and their links. Take those links, and nothing newer.
        newer = set()
        for case, kind, key, value in _pieces(reader.between(second, reader.ends(self._places)), PieceKind.TRACE):
            if "/v" in key:
                newer.add(case)
            elif case not in newer:
                yield case, kind, key, value
        manifests |= self.manifests()

    def _decision(self, record: KafkaRecord) -> Piece:
        value = record.value or b""
        if self._app.output == "avro" and not self._reader.connection.registry and value.startswith(b"\0"):
            raise VouchlineError("the decisions are in Confluent's framing; name their schema registry with --registry")
        try:
            decision = self._framer.decode(value)
            if (type(decision["case"]), type(decision["revision"])) != (str, int):
                raise TypeError
            return decision["case"], PieceKind.DECISION, record.place, dump(decision)
        except (InvalidEvent, ValueError, LookupError, TypeError, AttributeError):
            return record.place, PieceKind.DECISION, record.place, b'{"revision":0}'  # one that no chain vouches for

    def arriving(self) -> Iterator[Trace]:
        """Each case that begins from now on, once it is dispatched."""
        starts, manifests = self._reader.ends(self._places), self.manifests()
        return self._dispatched(self._reader.follow(self._names["trace"], None, starts), manifests)

    def _dispatched(self, records: Iterable[KafkaRecord], manifests: dict[str, bytes]) -> Iterator[Trace]:
        begun: dict[str, Trace] = {}
        for case, _, key, value in _pieces(records, PieceKind.TRACE):
            if value and key.endswith("/v0"):
                begun[case] = Trace(case, {}, manifests)
                begun.pop(next(iter(begun)) if len(begun) > _IN_FLIGHT else "", None)
            if value and case in begun:
                begun[case].records[key] = value
                with suppress(ValueError):
                    if (link := chain.read_link(value)).stage == "dispatch":
                        manifests |= {} if link.version.hex() in manifests else self.manifests()
                        yield begun.pop(case)

    def manifests(self) -> dict[str, bytes]:
        records = self._rest(self._reader.places(self._names["_catalogs"]))
        latest = {key: value for _, _, key, value in _pieces(records, PieceKind.TRACE)}
        return {
            version: manifest for version, manifest in latest.items() if manifest is not None and len(version) == 64
        }

    def _rest(self, places: Iterable[TopicPartitionKey]) -> Iterator[KafkaRecord]:
        return self._reader.between(self._starts, self._reader.ends(places))


def _pieces(records: Iterable[KafkaRecord], kind: int) -> Iterator[Piece]:
    for record in records:
        key = (record.key or b"").decode(errors="replace")
        yield key.partition("/")[0], kind, key, record.value
