"""The chain's hand-written encoder against a naive transcription of its specification."""

import json
import os
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import fastavro
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form
from hypothesis import given, seed
from hypothesis import strategies as st

from vouchline.schemas import chain

ROOT = Path(__file__).parents[2]
VECTORS = json.loads((ROOT / "tests/fixtures/chain-vectors.json").read_text())["vectors"]
STAGES = ["extraction", "decision", "check", "dispatch", "repair", "review", "referral"]


def single_object(name, **record):
    schema = json.loads((ROOT / f"schemas/avro/{name}.avsc").read_text())
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")) + out.getvalue()


def naive_append(case, seq, head, steps, version, at, salt):
    records = {f"{case}/v{seq}": single_object("values", salt=salt, payloads=[payload for _, payload in steps])}
    for number, (stage, payload) in enumerate(steps, seq):
        digest = sha256(salt + payload).digest()
        link = single_object(
            "link", stage=stage, seq=number, version=version, at=at, case=case, previous=head, digest=digest
        )
        records[f"{case}/{number}"], head = link, sha256(link).digest()
    return records, head


def exactly(size):
    return st.binary(min_size=size, max_size=size)


PAYLOADS = st.binary() | st.sampled_from([63, 64, 8191, 8192]).map(bytes)  # where a length takes another byte
APPENDS = st.fixed_dictionaries(
    {
        "case": st.builds("{}-{}".format, st.integers(0, 99_999), exactly(14).map(bytes.hex)),
        "seq": st.integers(0, 2**31 - 10),
        "head": exactly(32),
        "steps": st.lists(st.tuples(st.sampled_from(STAGES), PAYLOADS), min_size=1, max_size=6),
        "version": exactly(32),
        "at": st.integers(0, 2**63 - 1),
        "salt": exactly(16),
    }
)


@seed(1)
@given(APPENDS)
def test_append_writes_what_the_specification_says_with_the_values_first(arguments):
    (records, head), (expected, expected_head) = chain.append(**arguments), naive_append(**arguments)
    assert (list(records.items()), head) == (list(expected.items()), expected_head)


@pytest.mark.parametrize("append", [chain.append, naive_append])
@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_the_published_vectors_hold(append, vector):
    previous, version, salt = (bytes.fromhex(vector[name]) for name in ("previous", "version", "salt"))
    steps = [(step["stage"], step["payload"].encode()) for step in vector["steps"]]
    records, head = append(vector["case"], vector["seq"], previous, steps, version, vector["at"], salt)
    assert ({key: value.hex() for key, value in records.items()}, head.hex()) == (vector["records"], vector["head"])


def test_a_published_link_and_its_values_read_back():
    vector = VECTORS[0]
    values, link = (bytes.fromhex(vector["records"][f"{vector['case']}/{key}"]) for key in ("v0", "0"))
    salt, payloads = bytes.fromhex(vector["salt"]), [step["payload"].encode() for step in vector["steps"]]
    version, digest = bytes.fromhex(vector["version"]), sha256(salt + payloads[0]).digest()
    assert chain.read_values(values) == (salt, payloads)
    assert chain.read_link(link) == ("extraction", 0, version, vector["at"], vector["case"], bytes(32), digest)
    for damaged in (link[:-1], link + b"\0", values, b""):
        with pytest.raises(ValueError, match=r"Avro|not a link"):
            chain.read_link(damaged)


def test_case_ids_are_distinct_and_name_their_partition():
    cases = {chain.new_case(17) for _ in range(1000)}
    assert len(cases) == 1000
    assert all(chain.is_case(case) and chain.partition_of(case) == 17 for case in cases)


def test_a_forked_process_draws_other_bytes_than_its_parent():
    chain.fresh()
    out, into = os.pipe()
    if not (child := os.fork()):
        os.write(into, chain.fresh())
        os._exit(0)
    os.waitpid(child, 0)
    os.close(into)
    with os.fdopen(out, "rb") as pipe:
        assert pipe.read(16) not in (chain.fresh(), b"")
