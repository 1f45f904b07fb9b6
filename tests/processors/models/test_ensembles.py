from dataclasses import replace

import pytest

from vouchline.processors.models.ensembles import Cascade, Route, Vote
from vouchline.processors.models.rule_list import RuleList
from vouchline.processors.protocols.decider import UNTRAINED, Lesson, Objection, Proposal, Spent, Task
from vouchline.schemas.errors import CatalogError

TASK = Task("q", ("a", "b"), {"x": "category"})
DOWN = Proposal(failure=Objection("unavailable", "down"))


class Says:
    """Gives the proposal at the place that the row's `x` names."""

    def __init__(self, *proposals):
        self.proposals, self.fingerprint, self.asked = proposals, f"says:{proposals}", []

    def propose(self, task, rows):
        self.asked.append(([row["x"] for row in rows], task.allowance))
        return [self.proposals[row["x"]] for row in rows]


class Pupil(Says):
    def digest(self, task, row):
        return self.proposals[0].value

    def teach(self, task, lessons):
        self.lessons = lessons

    def warm(self):
        self.warmed = True


def ask(decider, *xs, task=TASK):
    return decider.propose(task, [{"x": x} for x in xs])


def test_a_cascade_passes_on_only_what_failed_or_is_not_sure():
    first = Says(Proposal("a", 0.9), Proposal("a", 0.5), Proposal("a"), DOWN, Proposal("a", 0.5), UNTRAINED)
    second = Says(*[Proposal("b", 0.1)] * 4, DOWN, DOWN)
    proposals = ask(Cascade(first, second), *range(6))
    assert second.asked == [([1, 2, 3, 4, 5], None)]
    assert [proposal.value for proposal in proposals] == ["a", "b", "b", "b", "a", None]
    assert [proposal.by for proposal in proposals[3:5]] == [second.fingerprint, first.fingerprint]
    assert [part.by for part in proposals[1].parts] == [first.fingerprint, second.fingerprint]
    assert (len(proposals[0].parts), proposals[5].failure) == (1, DOWN.failure)


@pytest.mark.parametrize(
    ("ballots", "scores", "confidence"),
    [
        ([Proposal.best_of({"a": 0.75, "b": 0.25}), Proposal("a")], {"a": 0.875, "b": 0.125}, 0.875),
        ([Proposal("b"), Proposal("a")], {"a": 0.5, "b": 0.5}, None),
        ([Proposal("a", 1.0), DOWN], {"a": 0.5}, 0.5),
    ],
)
def test_a_vote_is_the_mean_over_all_members(ballots, scores, confidence):
    [proposal] = ask(Vote(*map(Says, ballots)), 0)
    assert (proposal.value, proposal.scores, proposal.confidence, len(proposal.parts)) == ("a", scores, confidence, 2)


def test_a_vote_fails_if_all_fail():
    assert ask(Vote(Says(DOWN), Says(DOWN)), 0)[0].failure == DOWN.failure


def test_a_route_asks_one_member_and_declines_a_row_that_has_none():
    one, rest = Says(Proposal("a")), Says(None, Proposal("b"))
    proposals = ask(Route("x", {0: one}, rest), 1, 0)
    assert [(p.value, p.by, len(p.parts)) for p in proposals] == [("b", rest.fingerprint, 1), ("a", one.fingerprint, 1)]
    assert [p.failure.kind for p in ask(Route("x", {0: one}), None, [0])] == ["declined"] * 2


def test_nested_members_train_on_their_own_rows():
    decider = Cascade(Route("x", {0: RuleList(), 1: Vote(RuleList()), 2: RuleList()}))
    trained = decider.restore(TASK, decider.train(TASK, [{"x": 0}, {"x": 1}], ["a", "b"]))
    assert [(p.value, p.failure) for p in ask(trained, 0, 1, 2)] == [
        ("a", None),
        ("b", None),
        (None, UNTRAINED.failure),
    ]
    assert trained.fingerprint != decider.fingerprint


def test_each_member_gets_what_is_left_of_the_rows_allowance():
    first = Says(*(Proposal("a", spent=spent) for spent in [Spent(1, 7, 0.25, 4), Spent(calls=2), Spent(seconds=11)]))
    second = Says(Proposal("b", spent=Spent(1, 3, 0.5, 1)))
    proposals = ask(Cascade(first, Vote(second)), 0, 1, 2, task=replace(TASK, allowance=Spent(2, 0, 1, 10)))
    assert second.asked == [([0], Spent(1, 0, 0.75, 6))]
    assert (proposals[0].spent, [proposal.value for proposal in proposals]) == (Spent(2, 10, 0.75, 5), ["b", "a", "a"])
    assert ask(Vote(second), 0, task=replace(TASK, allowance=Spent()))[0].failure.kind == "declined"


@pytest.mark.parametrize("ensemble", [Cascade, Vote])
def test_novelty_is_the_first_that_was_given(ensemble):
    assert ask(ensemble(*(Says(Proposal("a", novelty=novelty)) for novelty in (None, 0.0, 3.0))), 0)[0].novelty == 0


def test_a_lesson_reaches_its_member_with_its_own_digest_and_is_taken_back_from_the_others():
    shared, other = Pupil(Proposal("a")), Pupil(Proposal("b"))
    decider, row = Cascade(Says(), Route("x", {0: shared, 1: other, 2: shared})), {"x": 0}
    lessons = {"new": Lesson(row, "b", decider.digest(TASK, row)), "old": Lesson(row, "b", [0.5]), "gone": None}
    decider.teach(TASK, lessons)
    assert shared.lessons == {"new": Lesson(row, "b", "a"), "old": Lesson(row, "b"), "gone": None}
    assert other.lessons == dict.fromkeys(lessons)


def test_warming_and_remoteness_pass_through_nesting():
    member = Pupil()
    decider = Cascade(Says(), Vote(member))
    decider.warm()
    assert (member.warmed, decider.remote) == (True, False)
    member.remote = True
    assert decider.remote


def test_the_fingerprint_covers_kind_settings_and_members():
    a, b = Says(Proposal("a")), Says(Proposal("b"))
    deciders = [Cascade(a, b), Cascade(b, a), Cascade(a, b, sure=0.5), Vote(a, b), Route("x", {0: a}, b)]
    assert len({one.fingerprint for one in [*deciders, Route("x", {0: a, 1: b}), Route("x", {1: b, 0: a})]}) == 6


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        (Vote, "at least one"),
        (lambda: Vote(RuleList), "give it objects"),
        (lambda: Cascade([Says()]), "give it objects"),
        (lambda: Cascade(Says(), sure=90), "from 0 to 1"),
        (lambda: Route("x", {}), "write Route"),
        (lambda: ask(Route("y", {0: Says()}), 0), "one of its inputs: x"),
        (lambda: Vote(Says()).restore(TASK, {"members": [{}, {}]}), "other members"),
    ],
)
def test_bad_arguments_are_refused(bad, advice):
    with pytest.raises(CatalogError, match=advice):
        bad()


def agreed(*proposals, **terms):
    return ask(Vote(*map(Says, proposals), **terms), 0)[0]


A, B = Proposal.best_of({"a": 0.9, "b": 0.1}), Proposal.best_of({"a": 0.01, "b": 0.99})
UNSURE_A = Proposal.best_of({"a": 0.6, "b": 0.4})


def test_where_all_agree_the_lowest_confidence_counts():
    proposal = agreed(A, UNSURE_A, Proposal("a"), agree="all")
    assert (proposal.value, proposal.confidence, proposal.why, proposal.by) == ("a", 0.6, "3 of 3 agree", "")
    assert proposal.scores == pytest.approx({"a": 0.75, "b": 0.25}) and len(proposal.parts) == 3
    assert agreed(Proposal("a"), Proposal("a"), agree="all").confidence is None


def test_a_majority_wins_even_against_the_mean_score():
    assert agreed(UNSURE_A, B, UNSURE_A).value == "b"
    proposal = agreed(UNSURE_A, B, UNSURE_A, agree="majority")
    assert (proposal.value, proposal.confidence, proposal.scores) == ("a", 0.6, UNSURE_A.scores)


@pytest.mark.parametrize(
    ("proposals", "terms", "reason"),
    [
        ([A, B], {"agree": "all"}, "2 of 2 models must agree, and they gave 'a' at 0.9, 'b' at 0.99"),
        ([A, B, A, B], {"agree": "majority"}, "3 of 4 models must agree"),
        ([A, UNSURE_A], {"agree": "all", "sure": 0.9}, "each with a confidence of 0.9"),
        ([A, Proposal("a")], {"agree": "all", "sure": 0.1}, "they gave 'a' at 0.9, 'a'"),
        ([A, UNSURE_A, B], {"agree": "majority", "sure": 0.8}, "2 of 3 models must agree"),
    ],
)
def test_without_enough_sure_members_that_agree_there_is_no_answer(proposals, terms, reason):
    proposal = agreed(*proposals, **terms)
    assert (proposal.value, proposal.failure.kind) == (None, "declined") and reason in proposal.failure.detail


def test_a_member_that_is_down_is_the_reason_only_if_it_could_have_made_the_agreement():
    assert agreed(A, DOWN, agree="all").failure == DOWN.failure
    assert agreed(A, DOWN, B, agree="majority").failure == DOWN.failure
    assert agreed(A, DOWN, A, agree="majority").value == "a"
    assert agreed(A, B, DOWN, agree="all").failure.kind == "declined"


def test_no_member_is_asked_once_agreement_is_out_of_reach():
    last = Says(A, A)
    assert [one.value for one in ask(Vote(Says(A, A), Says(A, B), last, agree="all"), 0, 1)] == ["a", None]
    assert last.asked == [([0], None)]


def test_a_member_that_the_allowance_leaves_out_does_not_agree():
    paid = Says(replace(A, spent=Spent(calls=1)))
    task = replace(TASK, allowance=Spent(calls=1, seconds=9))
    assert ask(Vote(paid, paid, agree="all"), 0, task=task)[0].failure.kind == "declined"


def test_members_can_agree_on_an_object():
    assert agreed(Proposal({"x": 1, "y": [2]}), Proposal({"y": [2], "x": 1}), agree="all").value == {"x": 1, "y": [2]}


def test_the_terms_of_a_vote_are_in_its_fingerprint():
    terms = [{}, {"agree": "all"}, {"agree": "majority"}, {"agree": "all", "sure": 0.5}]
    assert len({Vote(Says(A), Says(B), **one).fingerprint for one in terms}) == 4


@pytest.mark.parametrize("terms", [{"agree": True}, {"agree": "most"}, {"sure": 0.9}, {"agree": "all", "sure": 90}])
def test_bad_terms_of_a_vote_are_refused(terms):
    with pytest.raises(CatalogError, match="; give"):
        Vote(Says(A), **terms)
