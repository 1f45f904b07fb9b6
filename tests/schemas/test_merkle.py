import json
from base64 import b64decode
from hashlib import sha256

import pytest

from benchmarks import DATA
from vouchline.schemas import merkle

LEAVES = [bytes([number]) * number for number in range(34)]
with_vectors = pytest.mark.skipif(not (DATA / "merkle").exists(), reason="the proof vectors are not here")


# RFC 6962, section 2.1, word for word.
def split(n):
    return max(k for k in (2**power for power in range(8)) if k < n)


def mth(d):
    if len(d) < 2:
        return sha256(b"\0" + d[0] if d else b"").digest()
    return sha256(b"\1" + mth(d[: split(len(d))]) + mth(d[split(len(d)) :])).digest()


def path(m, d):
    if len(d) == 1:
        return []
    k = split(len(d))
    return [*path(m, d[:k]), mth(d[k:])] if m < k else [*path(m - k, d[k:]), mth(d[:k])]


def subproof(m, d, b):
    if m == len(d):
        return [] if b else [mth(d)]
    k = split(len(d))
    return [*subproof(m, d[:k], b), mth(d[k:])] if m <= k else [*subproof(m - k, d[k:], False), mth(d[:k])]


def test_roots_and_proofs_are_those_of_the_rfc():
    for size in range(len(LEAVES)):
        leaves, root = LEAVES[:size], mth(LEAVES[:size])
        half = merkle.Tree().extend(leaves[: size // 2])
        assert merkle.Tree(half.size, half.peaks).extend(leaves[size // 2 :]).root == root
        for index in range(size):
            included = merkle.prove(merkle.inclusion_spans(index, size), leaves)
            continued = merkle.prove(merkle.consistency_spans(index + 1, size), leaves)
            assert (included, continued) == (path(index, leaves), subproof(index + 1, leaves, True))
            assert merkle.is_included(merkle.leaf_hash(leaves[index]), index, size, included, root)
            assert merkle.is_consistent(index + 1, mth(leaves[: index + 1]), size, continued, root)
            assert not merkle.is_consistent(index + 1, mth([b"x", *leaves[1 : index + 1]]), size, continued, root)


def vectors(name):
    found = [json.loads(line) for line in (DATA / "merkle" / f"{name}.jsonl").read_text().splitlines()]
    assert len(found) == 98
    return [one | {"proof": [b64decode(node or "") for node in one["proof"] or ()]} for one in found]


@with_vectors
def test_the_published_inclusion_vectors():
    def accepts(v):
        leaf, root = b64decode(v["leafHash"] or ""), b64decode(v["root"] or "")
        return merkle.is_included(leaf, v["leafIdx"], v["treeSize"], v["proof"], root)

    assert [v["name"] for v in vectors("inclusion") if accepts(v) == v["wantErr"]] == []


@with_vectors
def test_the_published_consistency_vectors():
    def accepts(v):
        old, new = b64decode(v["root1"] or ""), b64decode(v["root2"] or "")
        return merkle.is_consistent(v["size1"], old, v["size2"], v["proof"], new)

    assert [v["name"] for v in vectors("consistency") if accepts(v) == v["wantErr"]] == []
