"""Checking the notary's Merkle logs against signed checkpoints, and checkpoints against each other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from vouchline.processors.audit.grouping import Piece, PieceKind
from vouchline.processors.audit.verify import Finding
from vouchline.schemas import chain, merkle
from vouchline.schemas.checkpoints import Checkpoint


class Leaves(NamedTuple):
    """One record of a partition's log: consecutive links."""

    partition: int
    first: int
    """The index of the first link in the log. It is negative for a record that cannot be read."""
    links: list[bytes]


def _finding(partition: int, detail: str, missing: bool = False) -> Finding:
    return Finding(f"the log of partition {partition}", "missing" if missing else "altered", detail)


def _largest(checkpoints: Iterable[Checkpoint]) -> dict[int, Checkpoint]:
    """By partition, the checkpoint that covers most."""
    return {one.partition: one for one in sorted(checkpoints, key=lambda one: one.size)}


def unsigned(checkpoints: Iterable[Checkpoint], app: str, keys: Collection[str]) -> Iterator[Finding]:
    """A finding for each checkpoint that is of another app, or is not signed by one of the keys.

    With no keys, each is checked against the key that it names itself.
    """
    for one in checkpoints:
        if one.app != app:
            yield _finding(one.partition, f"{one} is of the app {one.app}")
        elif problem := one.objection(keys or [one.key]):
            yield _finding(one.partition, problem)


def discontinued(kept: Sequence[Checkpoint], later: Sequence[Checkpoint]) -> Iterator[Finding]:
    """A finding for each log that did not simply grow from the `kept` checkpoints to the `later` ones.

    It needs only the consistency proofs in the later checkpoints, and not the logs.
    """
    newest = _largest(later)
    for old in _largest(kept).values():
        new = newest.get(old.partition)
        if new is None or new.size < old.size:
            yield _finding(old.partition, f"it has fewer than the {old.size:,} leaves of {old}", missing=True)
        elif 0 < old.size < new.size and old.size not in new.consistency:
            yield _finding(old.partition, f"{new} has no proof from {old}; export it with --since", missing=True)
        elif old.size:
            proof = [bytes.fromhex(node) for node in new.consistency.get(old.size, [])]
            if not merkle.is_consistent(old.size, bytes.fromhex(old.root), new.size, proof, bytes.fromhex(new.root)):
                yield _finding(old.partition, f"{new} does not continue {old}")


class LogCheck:
    """Rebuilds each partition's tree from its log, and compares it with the checkpoints.

    The `kept` checkpoints were saved outside Kafka, and the `latest` are read from it.
    """

    def __init__(self, kept: Sequence[Checkpoint], latest: Sequence[Checkpoint]) -> None:
        self._trees: dict[int, merkle.Tree] = defaultdict(merkle.Tree)
        self._due: dict[int, list[Checkpoint]] = defaultdict(list)
        """By partition, the checkpoints that the tree has not reached yet, largest first."""
        for checkpoint in sorted([*kept, *latest], key=lambda one: -one.size):
            if checkpoint.size:
                self._due[checkpoint.partition].append(checkpoint)
        self._covered = {partition: one.size for partition, one in _largest(kept or latest).items()}
        self._broken: dict[int, Finding] = {}

    def pieces(self, records: Iterable[Leaves]) -> Iterator[Piece]:
        """Take in the logs' records, and yield each link as a piece of its case."""
        for partition, first, links in records:
            self._grow(partition, first, links)
            covered = 0 if partition in self._broken else self._covered.get(partition, 0) - first
            for place, link in enumerate(links):
                kind = PieceKind.SIGNED if place < covered else PieceKind.LOGGED
                try:
                    yield chain.read_link(link).case, kind, "", link
                except ValueError:
                    self._broken.setdefault(partition, _finding(partition, f"leaf {first + place:,} is no link"))

    def _grow(self, partition: int, first: int, links: list[bytes]) -> None:
        """Add the links to the partition's tree, and check its root at each checkpoint that they reach."""
        tree, due = self._trees[partition], self._due[partition]
        if first != tree.size and partition not in self._broken:
            problem = "a record that cannot be read" if first < 0 else f"leaf {first:,}"
            self._broken[partition] = _finding(partition, f"after {tree.size:,} leaves comes {problem}")
        while partition not in self._broken and due and due[-1].size <= first + len(links):
            checkpoint = due.pop()
            if tree.extend(links[tree.size - first : checkpoint.size - first]).root.hex() != checkpoint.root:
                self._broken[partition] = _finding(partition, f"its leaves do not give the root of {checkpoint}")
        if partition not in self._broken:
            tree.extend(links[tree.size - first :])

    def findings(self) -> Iterator[Finding]:
        """What is wrong with the logs. Call it once `pieces` is exhausted."""
        for partition in sorted(self._due.keys() | self._broken.keys()):
            if partition in self._broken:
                yield self._broken[partition]
            elif due := self._due[partition]:
                detail = f"it has {self._trees[partition].size:,} leaves, and {due[0]} has {due[0].size:,}"
                yield _finding(partition, detail, missing=True)
