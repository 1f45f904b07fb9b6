import random
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

from benchmarks.loop import Loop
from tests.processors.models.test_head import KNOWN, Words
from vouchline import App, CatalogError
from vouchline.deciders import Head, Task
from vouchline.processors.models.fading import FadingNeighbours, fit_fading
from vouchline.processors.protocols.decider import BORROWED, Lesson
from vouchline.schemas.artifacts import read_artifact

TASK = Task("topic", tuple(sorted(KNOWN)), {"text": "text"})
STORED = Path(__file__).parents[2] / "fixtures" / "fading-1.model"
"""The state of a head that was trained on `messages(300)`."""


def messages(count, topics=KNOWN, seed=0):
    """Each has six of its topic's ten words, so that few are the same."""
    chance = random.Random(seed)
    return [
        {"text": " ".join(f"{topic}{word}" for word in chance.sample(range(10), 6)), "topic": topic}
        for topic in chance.choices(topics, k=count)
    ]


def swapped(row):
    return {"card": "loan", "loan": "card"}.get(row["topic"], row["topic"])


def merged(row):
    return "loan" if row["topic"] == "card" else row["topic"]


def renamed(row):
    return "plastic" if row["topic"] == "card" else row["topic"]


def unchanged(row):
    return row["topic"]


def fitted(meaning=unchanged, seed=0):
    rows = messages(300, seed=seed)
    return Head(Words()).train(TASK, rows, list(map(meaning, rows)))


@pytest.fixture(scope="module")
def state():
    return fitted()


def head_of(state):
    return Head(Words()).restore(TASK, state)


def teach(head, rows, meaning, name="lesson"):
    lessons = {f"{name}{n}": Lesson(row, meaning(row), head.digest(TASK, row)) for n, row in enumerate(rows)}
    head.teach(TASK, lessons)
    return lessons


def sure(head, meaning, topics=KNOWN):
    """The shares of fresh messages that it is sure and right about, and sure and wrong about."""
    rows = messages(100, topics, seed=99)
    found = [
        (p.confidence > 0.9, p.value == meaning(row)) for p, row in zip(head.propose(TASK, rows), rows, strict=True)
    ]
    return np.mean([(is_sure and right, is_sure and not right) for is_sure, right in found], 0).tolist()


@pytest.mark.parametrize("meaning", [swapped, merged, renamed])
def test_a_few_labels_overrule_many_examples(state, meaning):
    head = head_of(state)
    teach(head, messages(60, seed=1), meaning)
    right, wrong = sure(head, meaning)
    assert right > 0.9 and wrong == 0


def test_in_a_fit_without_the_mark_of_fading_the_examples_go_on_outvoting_the_labels(state):
    head = head_of({name: value for name, value in state.items() if name != "fading"})
    teach(head, messages(60, seed=1), swapped)
    assert np.mean([p.value == "card" for p in head.propose(TASK, messages(50, ["card"]))]) > 0.8
    assert len(head.digest(TASK, {"text": "card0"})) == 4 and head.fingerprint != head_of(state).fingerprint


def test_a_handful_of_contradictions_ends_its_sure_and_wrong_answers_for_good(state):
    head = head_of(state)
    for count, row in enumerate(messages(15, ["card"], seed=1), 1):
        teach(head, [row], merged, f"{count}/")
        assert count < 6 or sure(head, merged, ["card"])[1] <= (0.05 if count < 10 else 0)


def test_labels_that_contradict_the_examples_and_each_other_leave_it_unsure(state):
    head, chance = head_of(state), random.Random(0)
    teach(head, messages(30, ["card"], seed=1), lambda _: chance.choice(KNOWN))
    assert sure(head, unchanged, ["card"]) == [0, 0]
    assert sure(head, unchanged, ["loan", "fees"])[0] > 0.9


def test_lessons_fade_as_examples_do_so_a_class_that_they_taught_can_change_too(state):
    head = head_of(state)
    teach(head, messages(80, ["crypto"], seed=1), unchanged)
    teach(head, messages(30, ["crypto"], seed=2), lambda _: "coins", "later")
    right, wrong = sure(head, lambda _: "coins", ["crypto"])
    assert right > 0.8 and wrong == 0


def test_the_examples_count_again_once_a_change_is_undone(state):
    head = head_of(state)
    teach(head, messages(60, seed=1), swapped)
    teach(head, messages(100, seed=2), unchanged, "later")
    assert [p.value for p in head.propose(TASK, messages(50))] == list(map(unchanged, messages(50)))


@pytest.mark.parametrize("wrong_every", [None, 20, 10], ids=["one", "5%", "10%"])
def test_wrong_labels_now_and_then_fade_nothing(state, wrong_every):
    head, rigid = head_of(state), head_of(state | {"fading": None})
    rows = messages(400 if wrong_every else 1, seed=1)
    for number, row in enumerate(rows):
        if number % (wrong_every or 1) == 0:
            row["topic"] = KNOWN[KNOWN.index(row["topic"]) - 1]
    teach(head, rows, unchanged)
    teach(rigid, rows, unchanged)
    (right, wrong), (rigid_right, rigid_wrong) = sure(head, unchanged), sure(rigid, unchanged)
    assert right >= rigid_right - 0.02 and wrong <= rigid_wrong


def test_proposals_depend_only_on_the_present_lessons_in_their_order(state):
    running, chance, present = head_of(state), random.Random(0), {}
    asked = messages(30, seed=2)
    for step, row in enumerate(messages(900, seed=1)):
        name = str(chance.randrange(700))
        lesson = Lesson(row, swapped(row), running.digest(TASK, row)) if chance.random() < 0.9 else None
        running.teach(TASK, {name: lesson})
        present.pop(name, None)  # as compaction does
        present |= {name: lesson} if lesson else {}
        if step % 100 == 0:
            running.propose(TASK, asked)
    started_later = head_of(state)
    started_later.teach(TASK, present)
    for one, other in zip(running.propose(TASK, asked), started_later.propose(TASK, asked), strict=True):
        assert one.scores == pytest.approx(other.scores, abs=0.005)
        assert (one.value, one.confidence) == (other.value, pytest.approx(other.confidence, abs=0.005))
    running.teach(TASK, dict.fromkeys(present))
    assert running.propose(TASK, asked) == head_of(state).propose(TASK, asked)


@pytest.mark.parametrize(("examples", "lessons"), [(swapped, unchanged), (unchanged, swapped)], ids=["newer", "older"])
def test_lessons_that_contradict_a_new_fit_leave_it_unsure_until_later_labels_show_which_is_right(
    state, examples, lessons
):
    carried_over = teach(head_of(state), messages(60, seed=1), lessons)
    head = head_of(fitted(examples, seed=3))
    head.teach(TASK, carried_over)
    assert sure(head, swapped, ["card", "loan"]) == [0, 0]
    teach(head, messages(80, seed=2), swapped, "later")
    right, wrong = sure(head, swapped)
    assert right > 0.8 and wrong == 0


def cells():
    """Three values of a category, with 100 examples each. The first two are of class 0."""
    points, classes = np.repeat(np.eye(3, dtype=np.float32) / 2**0.5, 100, 0), np.repeat([0, 0, 1], 100)
    return FadingNeighbours(points, classes, 0.1, fit_fading(points, classes, np.arange(300))), points[::100]


def test_a_change_for_one_value_of_a_category_leaves_the_others_of_its_class():
    neighbours, values = cells()
    for number in range(30):
        neighbours.add(str(number), values[0], 1)
    scored = neighbours.score(values, 2)
    assert np.nanargmax(scored.scores, 1).tolist() == [1, 0, 1] and scored.doubt.max() < 0.05


def test_borrowed_lessons_contradict_nothing_but_can_fade(state):
    head, rigid, asked = head_of(state), head_of(state | {"fading": None}), messages(20, seed=3)
    for one in (head, rigid):
        rows = enumerate(messages(60, seed=1))
        one.teach(TASK, {f"{n}{BORROWED}": Lesson(row, swapped(row), one.digest(TASK, row)) for n, row in rows})
    confidences = [[proposal.confidence for proposal in one.propose(TASK, asked)] for one in (head, rigid)]
    assert confidences[0] == pytest.approx(confidences[1], abs=0.005)

    head = head_of(state)
    teach(head, messages(60, seed=1), swapped)
    rows = enumerate(messages(200, seed=2))
    head.teach(TASK, {f"{n}{BORROWED}": Lesson(row, row["topic"], head.digest(TASK, row)) for n, row in rows})
    right, wrong = sure(head, swapped)
    assert right > 0.9 and wrong == 0


def test_a_stored_fit_fades_and_one_of_a_later_format_is_refused():
    stored = read_artifact(STORED.read_bytes())["using"]
    head = head_of(stored)
    teach(head, messages(60, seed=1), swapped)
    assert sure(head, swapped)[0] > 0.9
    with pytest.raises(CatalogError, match="later version"):
        head_of(stored | {"fading": {"format": 2}})


class Message(BaseModel):
    id: str
    text: str


def test_after_a_change_of_meaning_a_question_stops_learns_from_the_rulings_and_resumes():
    app = App("inbox", Message, window=timedelta(seconds=20))
    app.question("topic", str).learn(["text"], max_error=0.05, audit=0.2, using=Head(Words()))
    app.fit([row | {"id": f"e{number}"} for number, row in enumerate(messages(400))])
    loop, answers, waiting = Loop(app, apart=1000), [], []
    for batch in range(14):
        rows = messages(50, seed=batch + 1)
        truths = [KNOWN[KNOWN.index(row["topic"]) - (batch >= 2)] for row in rows]
        decisions = loop.decide([{"id": f"{batch}-{n}", "text": row["text"]} for n, row in enumerate(rows)])
        answers.append([(decision["topic"].value, truth) for decision, truth in zip(decisions, truths, strict=True)])
        for id, truth in waiting:
            loop.label(id, "topic", truth)
        waiting = [(one.id, truth) for one, truth in zip(decisions, truths, strict=True) if one.id in loop.reviewed]
    states = [record["state"] for record in loop.published["calibration"]]
    assert "stopped" in states and states[-1] == "holding"
    assert any(all(value is None for value, _ in batch) for batch in answers)
    assert sum(value == truth for value, truth in answers[-1]) >= 45
    assert all(value in (None, truth) for batch in answers[6:] for value, truth in batch)
