"""The Merkle log of RFC 6962, section 2.1, in memory that is logarithmic in its size."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

LeafRange = tuple[int, int]
"""A subtree, as the index of its first leaf and the index after its last."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """A log of `size` leaves. It keeps only `peaks`: the roots of its full subtrees, one for each bit of `size`."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)
        """The largest subtree's comes first."""

    def extend(self, leaves: Iterable[bytes]) -> "Tree":
        """Append leaves, and return this tree. Subtrees of equal size merge, as bits carry in an addition."""
        for node in map(leaf_hash, leaves):
            carry = self.size
            while carry & 1:
                node = _parent(self.peaks.pop(), node)
                carry >>= 1
            self.peaks.append(node)
            self.size += 1
        return self

    @property
    def root(self) -> bytes:
        *higher, node = self.peaks or [sha256().digest()]
        for peak in reversed(higher):
            node = _parent(peak, node)
        return node


class _Path(NamedTuple):
    subtree: LeafRange
    siblings: list[LeafRange]
    """Of the subtree and of each of its ancestors, from the bottom up."""


def _path_to(end_leaf: int, size: int, *, largest: bool) -> _Path:
    """The path to the subtree that ends at `end_leaf`: the `largest` such subtree, or else the single leaf."""
    start, end = 0, size
    siblings: list[LeafRange] = []
    while end - start > 1 and not (largest and end == end_leaf):
        middle = start + (1 << ((end - start - 1).bit_length() - 1))  # the largest power of two below the width
        if end_leaf <= middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return _Path((start, end), siblings[::-1])


def inclusion_spans(index: int, size: int) -> list[LeafRange]:
    """The subtrees whose roots prove that a leaf is in a log."""
    return _path_to(index + 1, size, largest=False).siblings


def consistency_spans(earlier: int, size: int) -> list[LeafRange]:
    """The subtrees whose roots prove that a log only grew since it had `earlier` leaves."""
    if not earlier:
        return []
    path = _path_to(earlier, size, largest=True)
    if path.subtree == (0, earlier):  # the verifier has that root already
        return path.siblings
    return [path.subtree, *path.siblings]


def prove(spans: Sequence[LeafRange], leaves: Iterable[bytes]) -> list[bytes]:
    """The roots of `spans`, in one pass over the log's leaves."""
    roots = {}
    unread, position = iter(leaves), 0
    for start, end in sorted(spans):
        roots[start, end] = Tree().extend(islice(unread, start - position, end - position)).root
        position = end
    return [roots[span] for span in spans]


def is_included(node: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    """Whether `proof` shows that the leaf with the hash `node` is at `index` in the log with this `root`."""
    if not 0 <= index < size or len(node) != 32:
        return False
    spans = inclusion_spans(index, size)
    if len(spans) != len(proof):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = _parent(node, sibling) if start > index else _parent(sibling, node)
    return node == root


def is_consistent(earlier: int, earlier_root: bytes, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    """Whether `proof` shows that the log with `root` starts with the `earlier` leaves of that with `earlier_root`."""
    if not 0 < earlier <= size or len(consistency_spans(earlier, size)) != len(proof):
        return False
    path = _path_to(earlier, size, largest=True)
    old, *siblings = [earlier_root, *proof] if path.subtree == (0, earlier) else proof
    new = old
    for (start, _), sibling in zip(path.siblings, siblings, strict=True):
        if start >= earlier:
            new = _parent(new, sibling)
        else:
            old, new = _parent(sibling, old), _parent(sibling, new)
    return old == earlier_root and new == root
