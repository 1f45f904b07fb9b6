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

_WAIT_SECONDS = 10.0  # for the notary to cover a new case


class MerkleLogReader:
    """Reads the notary's log of each trace partition. `names` are the app's topics, by their short names."""

    def __init__(self, reader: Reader, names: Mapping[str, str]) -> None:
        self._reader = reader
        self._names = names

    def checkpoints(self) -> list[Checkpoint]:
        """The latest checkpoint of each partition."""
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
        """The records of the logs, or of these partitions of them, up to where they end now."""
        if places is None:
            places = self._reader.places(self._names["_leaves"]) if self.has_logs() else []
        ends = self._reader.ends(places)
        return (_leaves(record.partition, record.value) for record in self._reader.between({}, ends))

    def _leaves_under(self, checkpoint: Checkpoint) -> Iterator[bytes]:
        """The leaves that a checkpoint covers, in order."""
        records = self.records([(self._names["_leaves"], checkpoint.partition)])
        return islice((link for record in records for link in record.links), checkpoint.size)

    def export(self, earlier: Iterable[Checkpoint] = ()) -> list[Checkpoint]:
        """The latest checkpoints, each with the proof that it continues the last of `earlier`."""
        latest = self.checkpoints()
        sizes = {one.partition: one.size for one in sorted(earlier, key=lambda checkpoint: checkpoint.size)}
        if not latest or len(latest) < latest[0].partitions:
            raise VouchlineError("the notary has not signed every partition yet; `vouchline keygen`, then `run`")
        return [self._with_consistency_proof(one, sizes.get(one.partition, 0)) for one in latest]

    def _with_consistency_proof(self, checkpoint: Checkpoint, earlier: int) -> Checkpoint:
        """The checkpoint with the proof that it extends the log of `earlier` leaves, where one is needed."""
        if not 0 < earlier < checkpoint.size:
            return checkpoint
        proof = merkle.prove(merkle.consistency_spans(earlier, checkpoint.size), self._leaves_under(checkpoint))
        return checkpoint.model_copy(update={"consistency": {earlier: [node.hex() for node in proof]}})

    def receipt(self, trace: Trace, kept: Iterable[Checkpoint] = ()) -> Receipt:
        """A proof that the last link of a case is in the log. Raises VouchlineError if no checkpoint covers it.

        It uses the largest of the `kept` checkpoints. With none it uses the latest, and waits a moment for the notary.
        """
        try:
            last_link = trace.records[f"{trace.case}/{len(read_chain(trace)) - 1}"]
        except Broken as broken:
            raise VouchlineError(str(broken.finding)) from None
        partition = chain.partition_of(trace.case)
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            candidates = [one for one in kept or self.export() if one.partition == partition]
            if not candidates:
                raise VouchlineError(f"no checkpoint is of partition {partition}; are they another app's?")
            checkpoint = max(candidates, key=lambda one: one.size)
            index = self._index_of(last_link, checkpoint)
            if index is not None:
                proof = merkle.prove(merkle.inclusion_spans(index, checkpoint.size), self._leaves_under(checkpoint))
                return Receipt.of(trace, index, proof, checkpoint)
            if kept:
                raise VouchlineError(f"{checkpoint} does not cover {trace.case}")
            if time.monotonic() > deadline:
                raise VouchlineError(f"{checkpoint} does not cover {trace.case}; is the notary up?")
            time.sleep(0.5)

    def _index_of(self, link: bytes | None, checkpoint: Checkpoint) -> int | None:
        for index, leaf in enumerate(self._leaves_under(checkpoint)):
            if leaf == link:
                return index
        return None


def _leaves(partition: int, value: bytes | None) -> Leaves:
    """A record of a log. One that cannot be read has no leaves."""
    try:
        return Leaves(partition, **avro.published("leaves").decode(value or b""))
    except ValueError:
        return Leaves(partition, -1, [])
