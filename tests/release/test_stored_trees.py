"""Fitted trees, and rule lists with joined cues, keep their fingerprints and proposals."""

from pathlib import Path

import pytest

from vouchline.deciders import RuleList, Task, Trees
from vouchline.schemas.artifacts import read_artifact

STORED = read_artifact((Path(__file__).parents[1] / "fixtures" / "trees-1.npz").read_bytes())


@pytest.mark.parametrize(("name", "decider"), [("trees", Trees()), ("rules", RuleList(max_rules=8))])
def test_a_stored_model_proposes_what_it_did(name, decider):
    stored = STORED[name]
    task = Task(*stored["task"])
    trained = decider.restore(task, stored["state"])
    assert [decider.fingerprint, trained.fingerprint] == stored["fingerprints"]
    proposals = trained.propose(task, stored["rows"])
    assert [[one.value, pytest.approx(one.confidence), one.why] for one in proposals] == stored["proposals"]
