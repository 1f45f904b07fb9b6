"""The simulation of approvals, and faults that it must catch."""

import pytest

from tests.simulation.approvals.machine import WithApprovals
from tests.simulation.machine import simulate
from vouchline.processors.engine import approvals
from vouchline.processors.engine.revisions import runs


def test_no_ruling_that_needs_two_people_is_made_by_one_and_no_proposal_is_lost():
    simulate(WithApprovals)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        pytest.param(approvals, "same_person", lambda one, other: one == other, id="a capital makes another person"),
        pytest.param(approvals, "held_terms", lambda *_: {}, id="a deploy lifts the approval of an open review"),
        pytest.param(runs, "with_proposals", lambda _, after, *__: after, id="an order loses the proposal"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match="a wrong"):
        simulate(WithApprovals, examples=100, shrink=False)
