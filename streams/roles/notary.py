"""The notary role: appends each trace partition's links to its Merkle log, and signs the root."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vouchline.processors.engine.inputs import TimerInput
from vouchline.processors.state.partitioned import StateEntry
from vouchline.processors.state.store import NEVER
from vouchline.schemas import avro, chain
from vouchline.schemas.checkpoints import Signer
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.merkle import Tree
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump, parse
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.external_offset_reader import sources_of
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.runtime.worker_spec import KEY_VARIABLE

_TREE = b"tree"
_LINK_BYTES = 256
log = logging.getLogger("vouchline")


def read_signer(app: str, file: Path) -> Signer:
    if text := os.environ.get(KEY_VARIABLE):
        return Signer.of(text, app, KEY_VARIABLE)
    try:
        return Signer.of(file.read_bytes(), app, file)
    except OSError as error:
        raise VouchlineError(f"cannot read the key {file}: {error.strerror}; `vouchline keygen` makes one") from None


class Notary:
    least_batch, most_batch, io_timeout, batch_window, gated, runs_user_code, linger = (
        10_000,
        10_000,
        0.0,
        0.0,
        False,
        False,
        0.5,
    )
    pool: Pool | None = None

    def __init__(self, app: str, topics: Topics, reader: Reader, key: Path) -> None:
        self._app, self._topics, self._reader, self._file = app, topics, reader, key
        self._signer, self._source = read_signer(app, key), self._trace_id()
        self.group, self.version, self.changelog = f"{app}.notary", "", topics["_trees"]
        self.subscriptions: Sequence[str] = [topics["trace"]]
        self.state_owners: Sequence[TopicPartitionKey] = [
            (topics["trace"], partition) for partition in range(topics.partitions)
        ]

    def _trace_id(self) -> str:
        return min(sources_of(self._reader, [self._topics["trace"]]))[1]

    def refresh(self) -> None:
        with suppress(VouchlineError):  # it goes on with the key that it has
            if (signer := read_signer(self._app, self._file)) != self._signer:
                log.info("signing with the key %s", signer.key[:12])
                self._signer = signer

    def begin(self, batch: Batch) -> None:
        pass

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        """An empty log is signed too, and each again by a new key."""
        for partition in batch.owned:
            if (state := self._state(partition, batch))["key"] != self._signer.key:
                self._append(partition, state, [], batch)

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        for partition in batch.owned:
            state, own = self._state(partition, batch), [one for one in records if one.partition == partition]
            if own and own[0].offset < state["next"]:
                # Kafka has forgotten the group's offsets, or the trace is another topic of the same name.
                self._source = self._trace_id()
                own = [one for one in own if one.offset >= state["next"] or state["source"] != self._source]
            if own:
                links = [record.value for record in own if record.value and _is_link(record.value)]
                self._append(partition, state | {"next": own[-1].offset + 1, "source": self._source}, links, batch)

    def _state(self, partition: int, batch: Batch) -> dict[str, Any]:
        stored = batch.read(partition, _TREE)
        return parse(stored.value) if stored else {"size": 0, "peaks": [], "next": 0, "source": None, "key": None}

    def _append(self, partition: int, state: dict[str, Any], links: list[bytes], batch: Batch) -> None:
        tree = Tree(state["size"], map(bytes.fromhex, state["peaks"]))
        step = min(self._topics.max_bytes, 500_000) // _LINK_BYTES
        for some in (links[start : start + step] for start in range(0, len(links), step)):
            value = avro.published("leaves").encode({"first": tree.size, "links": some})
            batch.records.append((self._topics["_leaves"], value, None, partition, None))
            tree.extend(some)
        checkpoint = self._signer.checkpoint(partition, self._topics.partitions, tree, batch.at)
        batch.records.append((self._topics["checkpoints"], dump(checkpoint), str(partition).encode(), 0, None))
        state |= {"size": tree.size, "peaks": [peak.hex() for peak in tree.peaks], "key": checkpoint.key}
        batch.change(partition, {_TREE: StateEntry(dump(state), NEVER)})

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        raise Unavailable(f"the notary passes over no record, and cannot take {record.place}: {reason}")

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        pass


def _is_link(value: bytes) -> bool:
    try:
        return bool(chain.read_link(value))
    except ValueError:
        return False
