"""Reading the notary's logs and checkpoints, and making proofs from them."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from pydantic import ValidationError

from vouchline.processors.audit.notarised import Leaves
from vouchline.processors.audit.receipts import Receipt
from vouchline.processors.audit.verify import Broken, read_chain
from vouchline.schemas import avro, chain, merkle
from vouchline.schemas.chain import Trace
from vouchline.schemas.checkpoints import Checkpoint
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.kafka.layout import read_layout
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey

_CATCHING_UP = 10.0


class MerkleLogReader:
    def __init__(self, reader: Reader, names: Mapping[str, str]) -> None:
        self._reader, self._names = reader, names

    def checkpoints(self) -> list[Checkpoint]:
        """The latest of each partition."""
        try:
            found = map(Checkpoint.model_validate_json, self._reader.latest(self._names["checkpoints"]).values())
            return sorted(found, key=lambda checkpoint: checkpoint.partition)
        except ValidationError:
            raise VouchlineError(f"{self._names['checkpoints']} holds a record that is no checkpoint") from None

    def has_logs(self) -> bool:
        """Whether the topic of the logs exists, as it does once a notary has run. Raises if it was deleted."""
        leaves = self._names["_leaves"]
        if self._reader.existing([leaves]):
            return True
        layout = read_layout(self._reader, self._names["_catalogs"])
        recorded = layout is not None and "_leaves" not in layout.uncreated
        if not (recorded or self.checkpoints()):
            return False
        if self._reader.existing([leaves]):  # a notary has just started
            return True
        raise VouchlineError(f"the topic {leaves} was deleted, and the notary's logs with it")

    def records(self, places: Iterable[TopicPartitionKey] | None = None) -> Iterator[Leaves]:
        """Up to where the logs end now. A record that cannot be read has no leaves."""
        if places is None:
            places = self._reader.places(self._names["_leaves"]) if self.has_logs() else []
        ends = self._reader.ends(places)
        return (_leaves(record.partition, record.value) for record in self._reader.between({}, ends))

    def _of(self, checkpoint: Checkpoint) -> Iterator[bytes]:
        records = self.records([(self._names["_leaves"], checkpoint.partition)])
        return islice((link for record in records for link in record.links), checkpoint.size)

    def export(self, earlier: Iterable[Checkpoint] = ()) -> list[Checkpoint]:
        """The latest checkpoints, each with the proof that it continues the last of `earlier`."""
        latest, sizes = self.checkpoints(), {one.partition: one.size for one in sorted(earlier, key=lambda c: c.size)}
        if not latest or len(latest) < latest[0].partitions:
            raise VouchlineError("the notary has not signed every partition yet; `vouchline keygen`, then `run`")
        return [self._continuing(one, sizes.get(one.partition, 0)) for one in latest]

    def _continuing(self, checkpoint: Checkpoint, earlier: int) -> Checkpoint:
        if not 0 < earlier < checkpoint.size:
            return checkpoint
        proof = merkle.prove(merkle.consistency_spans(earlier, checkpoint.size), self._of(checkpoint))
        return checkpoint.model_copy(update={"consistency": {earlier: [node.hex() for node in proof]}})

    def receipt(self, trace: Trace, kept: Iterable[Checkpoint] = ()) -> Receipt:
        """Under the largest of the `kept` checkpoints, or else under the latest, for which it waits a moment."""
        try:
            last = trace.records[f"{trace.case}/{len(read_chain(trace)) - 1}"]
        except Broken as broken:
            raise VouchlineError(str(broken.finding)) from None
        deadline, partition = time.monotonic() + _CATCHING_UP, chain.partition_of(trace.case)
        while True:
            own = [one for one in kept or self.export() if one.partition == partition]
            if not own:
                raise VouchlineError(f"no checkpoint is of partition {partition}; are they another app's?")
            checkpoint = max(own, key=lambda one: one.size)
            index = next((place for place, leaf in enumerate(self._of(checkpoint)) if leaf == last), None)
            if index is not None:
                proof = merkle.prove(merkle.inclusion_spans(index, checkpoint.size), self._of(checkpoint))
                return Receipt.of(trace, index, proof, checkpoint)
            if kept or time.monotonic() > deadline:
                raise VouchlineError(f"{checkpoint} does not cover {trace.case}" + "; is the notary up?" * (not kept))
            time.sleep(0.5)


def _leaves(partition: int, value: bytes | None) -> Leaves:
    try:
        return Leaves(partition, **avro.published("leaves").decode(value or b""))
    except ValueError:
        return Leaves(partition, -1, [])
