"""The Merkle log of RFC 6962, section 2.1, in memory that is logarithmic in its size."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import islice

Span = tuple[int, int]
"""The leaves from the first number up to the second."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """`peaks` are the roots of its full subtrees, the largest first: one for each bit of `size`."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size, self.peaks = size, list(peaks)

    def extend(self, leaves: Iterable[bytes]) -> "Tree":
        for node in map(leaf_hash, leaves):
            carry, self.size = self.size, self.size + 1
            while carry & 1:
                node, carry = _parent(self.peaks.pop(), node), carry >> 1
            self.peaks.append(node)
        return self

    @property
    def root(self) -> bytes:
        *higher, node = self.peaks or [sha256().digest()]
        for peak in reversed(higher):
            node = _parent(peak, node)
        return node


def _descent(size: int, target: int, whole: bool) -> tuple[Span, list[Span]]:
    """The subtree that ends at `target`, and its siblings on the way up. It is one leaf unless `whole`."""
    start, end, siblings = 0, size, list[Span]()
    while end - start > 1 and not (whole and end == target):
        middle = start + (1 << ((end - start - 1).bit_length() - 1))
        siblings.append((middle, end) if target <= middle else (start, middle))
        start, end = (start, middle) if target <= middle else (middle, end)
    return (start, end), siblings[::-1]


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The subtrees whose roots prove that a leaf is in a log."""
    return _descent(size, index + 1, False)[1]


def consistency_spans(earlier: int, size: int) -> list[Span]:
    """The subtrees whose roots prove that a log only grew."""
    if not earlier:
        return []
    last, siblings = _descent(size, earlier, True)
    return [last, *siblings] if last[0] else siblings


def prove(spans: Sequence[Span], leaves: Iterable[bytes]) -> list[bytes]:
    """The roots of `spans`, in one pass over the log."""
    roots, rest, at = {}, iter(leaves), 0
    for start, end in sorted(spans):
        roots[start, end], at = Tree().extend(islice(rest, start - at, end - at)).root, end
    return [roots[span] for span in spans]


def is_included(node: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    """`node` is the leaf's hash."""
    if not 0 <= index < size or len(node) != 32 or len(spans := inclusion_spans(index, size)) != len(proof):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = _parent(node, sibling) if start > index else _parent(sibling, node)
    return node == root


def is_consistent(earlier: int, earlier_root: bytes, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 < earlier <= size or len(consistency_spans(earlier, size)) != len(proof):
        return False
    last, spans = _descent(size, earlier, True)
    old, *siblings = proof if last[0] else [earlier_root, *proof]
    new = old
    for (start, _), sibling in zip(spans, siblings, strict=True):
        if start >= earlier:
            new = _parent(new, sibling)
        else:
            old, new = _parent(sibling, old), _parent(sibling, new)
    return (old, new) == (earlier_root, root)
