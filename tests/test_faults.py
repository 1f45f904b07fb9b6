"""The reader of the fault benchmark finds what it is there to find, in topics that a real run has left."""

import json
from base64 import b64decode, b64encode
from collections import defaultdict
from pathlib import Path

import pytest

from benchmarks.faults import reader

STORED = Path(__file__).parent / "fixtures" / "format-1" / "stored.topics.jsonl"


@pytest.fixture
def topics():
    """Four decisions and a revision. The benchmark leaves no event undecided, so such are taken out."""
    topics = defaultdict(list)
    for line in map(json.loads, STORED.read_text().splitlines()):
        key, value = (b64decode(line[part] or "") for part in ("key", "value"))
        record = reader.Record(line["partition"], key.decode(errors="replace"), value)
        topics[line["topic"].partition(".")[2]].append(record)
    topics["events"] = [one for one in topics["events"] if one.value != b"not JSON" and b"parked" not in one.value]
    decided = tuple(json.loads(one.value)["case"] for one in topics["decisions"])
    topics["trace"] = [one for one in topics["trace"] if one.key.startswith(decided)]
    return topics


def findings(topics):
    return *reader.lost_and_doubled(topics)["decisions"], reader.broken_chains(topics)


def first_case(topics):
    return json.loads(topics["decisions"][0].value)["case"]


def test_a_sound_run_has_no_finding(topics):
    assert findings(topics) == (0, 0, [])


def test_a_lost_decision(topics):
    case = first_case(topics)
    del topics["decisions"][0]
    assert findings(topics) == (1, 0, [case])


def test_a_doubled_decision(topics):
    topics["decisions"].append(topics["decisions"][0])
    assert findings(topics) == (0, 1, [])


def test_an_altered_decision(topics):
    first = topics["decisions"][0]
    topics["decisions"][0] = first._replace(value=first.value.replace(b'"value":"pay"', b'"value":"hold"'))
    assert findings(topics) == (0, 0, [first_case(topics)])


def test_a_decision_that_was_altered_in_its_trace_too(topics):
    case = first_case(topics)
    for short in ("decisions", "trace"):
        topics[short] = [
            one._replace(value=one.value.replace(b'"pay"', b'"yap"')) if case in one.key + str(one.value) else one
            for one in topics[short]
        ]
    assert findings(topics) == (0, 0, [case])


def test_a_window_that_is_published_again_with_another_count(topics):
    topics["_windows"] += topics["_windows"]
    assert reader.miswindowed(topics) == 0
    topics["_windows"][-1] = topics["_windows"][-1]._replace(value=b'{"cases": 3}')
    assert reader.miswindowed(topics) == 3


def test_a_ruling_that_lost_a_race_has_its_dead_letter_as_its_outcome(topics):
    before = reader.lost_and_doubled(topics)
    ruling = next(one for one in topics["labels"] if json.loads(one.value).get("kind", "ruling") == "ruling")
    loser = json.dumps(json.loads(ruling.value) | {"by": "another"}).encode()
    topics["labels"].append(ruling._replace(value=loser))
    assert reader.lost_and_doubled(topics)["labels"][0] == before["labels"][0] + 1
    letter = {"reason": "lost: outcome had been ruled by desk already", "value": b64encode(loser).decode()}
    topics["dead"].append(ruling._replace(value=json.dumps(letter).encode()))
    assert reader.lost_and_doubled(topics) == before
