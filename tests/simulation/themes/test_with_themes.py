"""The simulation of themes, and faults that it must catch."""

import pytest

from tests.simulation.machine import simulate
from tests.simulation.themes.machine import WithThemes
from vouchline.processors.engine import erasure, publishing
from vouchline.processors.engine.revisions import handling
from vouchline.processors.learning.borrowed_lessons import QuestionLessons


def test_waiting_reviews_are_answered_once_and_borrowed_lessons_follow_their_teachers():
    simulate(WithThemes)


def _telling_no_borrower(lessons, case, lesson, set_own=QuestionLessons.set_own):
    borrowers = lessons._borrowers.pop(case, {})
    set_own(lessons, case, lesson)
    lessons._borrowers[case] = borrowers


@pytest.mark.parametrize(
    ("owner", "name", "fault", "caught_by"),
    [
        pytest.param(handling, "_is_dropped", lambda *_: False, "over a ruling|needless", id="no run is dropped"),
        pytest.param(
            QuestionLessons, "set_own", _telling_no_borrower, "other lessons", id="a loan outlasts its teacher"
        ),
        pytest.param(erasure, "leave_themes", lambda *_: None, "queues differ|erased case", id="an erased case stays"),
        pytest.param(publishing, "list_in_themes", lambda *_: None, "queues differ", id="a closed review stays"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, fault, caught_by):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=caught_by):
        simulate(WithThemes, examples=40, shrink=False)
