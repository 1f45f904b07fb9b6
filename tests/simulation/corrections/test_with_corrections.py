"""The simulation of corrections, and faults that it must catch."""

import pytest

from tests.simulation.corrections.machine import WithCorrections
from tests.simulation.corrections.themes import WithCorrectedThemes
from tests.simulation.machine import simulate
from vouchline.processors.engine import corrections, emissions
from vouchline.processors.engine.revisions.theme_queues import ThemeQueues


def test_each_ruling_and_correction_has_the_outcome_that_the_manual_gives_it():
    simulate(WithCorrections)


@pytest.mark.parametrize(
    ("owner", "name", "caught_by"),
    [
        pytest.param(corrections, "_was_replaced", "wrong outcome", id="a label that comes again undoes a correction"),
        pytest.param(corrections, "_ruling_on", "wrong outcome", id="the loser of a race counts"),
        pytest.param(emissions, "may_be_reopened", "wrong emit", id="what was emitted is forgotten"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, caught_by):
    monkeypatch.setattr(owner, name, lambda *_: False)
    with pytest.raises(AssertionError, match=caught_by):
        simulate(WithCorrections, examples=40, shrink=False)


def test_no_review_keeps_the_answer_of_a_corrected_ruling():
    simulate(WithCorrectedThemes)


def test_a_cleared_review_that_is_not_listed_is_caught(monkeypatch):
    monkeypatch.setattr(ThemeQueues, "add_cleared", lambda *_: None)
    with pytest.raises(AssertionError, match="answer stands"):
        simulate(WithCorrectedThemes, examples=20, shrink=False)
