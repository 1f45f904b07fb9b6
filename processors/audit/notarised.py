"""Holding the notary's logs against checkpoints, and cases against the logs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from vouchline.processors.audit.grouping import Kind, Piece
from vouchline.processors.audit.verify import Finding
from vouchline.schemas import chain, merkle
from vouchline.schemas.checkpoints import Checkpoint


class Leaves(NamedTuple):
    partition: int
    first: int
    links: list[bytes]


def _finding(partition: int, detail: str, missing: bool = False) -> Finding:
    return Finding(f"the log of partition {partition}", "missing" if missing else "altered", detail)


def unsigned(checkpoints: Iterable[Checkpoint], app: str, keys: Collection[str]) -> Iterator[Finding]:
    """With no keys, each is taken at its own word."""
    for one in checkpoints:
        if problem := f"{one} is of the app {one.app}" if one.app != app else one.objection(keys or [one.key]):
            yield _finding(one.partition, problem)


def discontinued(kept: Sequence[Checkpoint], later: Sequence[Checkpoint]) -> Iterator[Finding]:
    """Whether the logs only grew, by the proofs in the later checkpoints alone."""
    newest = {one.partition: one for one in sorted(later, key=lambda one: one.size)}
    for old in {one.partition: one for one in sorted(kept, key=lambda one: one.size)}.values():
        new = newest.get(old.partition)
        if new is None or new.size < old.size:
            yield _finding(old.partition, f"it has fewer than the {old.size:,} leaves of {old}", missing=True)
        elif 0 < old.size < new.size and old.size not in new.consistency:
            yield _finding(old.partition, f"{new} has no proof from {old}; export it with --since", missing=True)
        elif old.size:
            proof, roots = new.consistency.get(old.size, []), (bytes.fromhex(old.root), bytes.fromhex(new.root))
            if not merkle.is_consistent(old.size, roots[0], new.size, [*map(bytes.fromhex, proof)], roots[1]):
                yield _finding(old.partition, f"{new} does not continue {old}")


class LogCheck:
    """Grows each tree again. `kept` checkpoints come from outside Kafka, and the `latest` from it."""

    def __init__(self, kept: Sequence[Checkpoint], latest: Sequence[Checkpoint]) -> None:
        self._trees: dict[int, merkle.Tree] = defaultdict(merkle.Tree)
        self._due: dict[int, list[Checkpoint]] = defaultdict(list)
        for checkpoint in sorted([*kept, *latest], key=lambda one: -one.size):
            self._due[checkpoint.partition] += [checkpoint] if checkpoint.size else []
        self._covered = {one.partition: one.size for one in sorted(kept or latest, key=lambda one: one.size)}
        self._broken: dict[int, Finding] = {}

    def pieces(self, records: Iterable[Leaves]) -> Iterator[Piece]:
        for partition, first, links in records:
            covered = self._grow(partition, first, links) and self._covered.get(partition, 0) - first
            for place, link in enumerate(links):
                try:
                    yield chain.read_link(link).case, Kind.SIGNED if place < covered else Kind.LOGGED, "", link
                except ValueError:
                    self._broken.setdefault(partition, _finding(partition, f"leaf {first + place:,} is no link"))

    def _grow(self, partition: int, first: int, links: list[bytes]) -> bool:
        tree, due = self._trees[partition], self._due[partition]
        if first != tree.size and partition not in self._broken:
            problem = "a record that cannot be read" if first < 0 else f"leaf {first:,}"
            self._broken[partition] = _finding(partition, f"after {tree.size:,} leaves comes {problem}")
        while partition not in self._broken and due and due[-1].size <= first + len(links):
            checkpoint = due.pop()
            if tree.extend(links[tree.size - first : checkpoint.size - first]).root.hex() != checkpoint.root:
                self._broken[partition] = _finding(partition, f"its leaves do not give the root of {checkpoint}")
        return partition not in self._broken and bool(tree.extend(links[tree.size - first :]))

    def findings(self) -> Iterator[Finding]:
        """Once all pieces are taken."""
        for partition in sorted(self._due.keys() | self._broken.keys()):
            if partition in self._broken:
                yield self._broken[partition]
            elif due := self._due[partition]:
                detail = f"it has {self._trees[partition].size:,} leaves, and {due[0]} has {due[0].size:,}"
                yield _finding(partition, detail, missing=True)
