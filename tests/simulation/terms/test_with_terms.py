"""The simulation of a promise's terms, and faults that it must catch."""

import pytest

from tests.simulation.machine import simulate
from tests.simulation.terms.machine import FIRST, RENAMED, WithTerms, deployed
from vouchline.processors.app.app import compiled
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.deploys.comparison import compare
from vouchline.processors.deploys.inventory import stored_state
from vouchline.processors.engine import reviews
from vouchline.processors.windows.term_watch import TermWatch


def test_each_label_counts_once_and_a_stop_outlasts_renames_and_rollbacks():
    simulate(WithTerms)


def test_the_plan_keeps_a_promise_whose_class_and_weight_are_renamed():
    changes = compare(*(stored_state(compiled(deployed(edition))) for edition in (FIRST, RENAMED)))
    assert [change.fate for change in changes if change.kind == "promise"] == ["kept"]


@pytest.mark.parametrize(
    ("owner", "name", "fault", "caught_by"),
    [
        pytest.param(Renames, "first_term", lambda _, __, term: term, "otherwise|lifted", id="a rename starts afresh"),
        pytest.param(TermWatch, "holds_back", False, "lifted", id="a rollback starts afresh"),
        pytest.param(reviews, "with_joint_stakes", lambda stakes, *_: stakes, "otherwise", id="no stake is kept"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, fault, caught_by):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=caught_by):
        simulate(WithTerms, shrink=False)
