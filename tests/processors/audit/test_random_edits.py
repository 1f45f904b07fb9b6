"""Any edit of a stored trace is found."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.processors.audit.tampering import desk
from tests.processors.building import ORDER
from vouchline.processors.audit.verify import read_chain, verify
from vouchline.schemas import chain

app = desk()
PLACES = st.integers(0, 999)


def splice(data, at, cut, inserted):
    at %= len(data) + 1
    return data[:at] + inserted + data[at + cut :]


def edited(records, kind, first, second, cut, inserted):
    keys, foreign = list(records), list(app.decide(ORDER).trace.records.values())
    one, other = keys[first % len(keys)], keys[second % len(keys)]
    match kind:
        case "splice":
            return records | {one: splice(records[one], second, cut, inserted)}
        case "delete":
            return {key: value for key, value in records.items() if key != one}
        case "swap":
            return records | {one: records[other], other: records[one]}
        case "borrow":
            return records | {one: foreign[first % len(foreign)]}
    return records | {f"{one.rstrip('0123456789')}{second % 7}": records[one]}


KINDS = st.sampled_from(["splice"] * 4 + ["delete", "swap", "borrow", "copy"])
BYTES = st.binary(max_size=3) | st.sampled_from([b"\x80", b"\x80\0", b"\0", b" "])  # Avro and JSON allow padding


@settings(max_examples=250)
@given(st.lists(st.tuples(KINDS, PLACES, PLACES, st.integers(0, 3), BYTES), min_size=1, max_size=3))
def test_records_that_are_changed_moved_added_or_lost_do_not_verify(edits):
    decision = app.decide(ORDER)
    trace, stored = decision.trace, dict(decision.trace.records)
    for edit in edits:
        trace.records = edited(trace.records, *edit)
    assume(trace.records != stored)
    assert verify(trace, [decision.to_dict()]).status in ("altered", "missing")


@given(st.integers(0, 3), PLACES, st.integers(0, 3), BYTES)
def test_an_edit_with_every_hash_made_anew_no_longer_gives_the_decision(seq, at, cut, inserted):
    decision = app.decide(ORDER)
    trace, entries = decision.trace, read_chain(decision.trace)
    steps, link = [(entry.link.stage, entry.payload) for entry in entries], entries[0].link
    steps[seq] = steps[seq][0], splice(steps[seq][1], at, cut, inserted)
    trace.records, _ = chain.append(trace.case, 0, chain.START, steps, link.version, link.at, entries[0].salt)
    expected = "ok" if steps[seq][1] == entries[seq].payload else "altered"
    assert verify(trace, [decision.to_dict()]).status == expected
