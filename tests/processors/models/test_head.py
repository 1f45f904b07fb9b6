import random
import zlib
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel
from sklearn.kernel_ridge import KernelRidge

from tests.processors.learning.scripted import Slow
from vouchline import App, InvalidEvent
from vouchline.deciders import Head, Task
from vouchline.processors.models.neighbours import Neighbours

WORDS = {topic: [f"{topic}{n}" for n in range(6)] for topic in ("card", "loan", "fraud", "fees", "crypto")}
KNOWN = list(WORDS)[:4]


class Message(BaseModel):
    text: str | None = None
    amount: float | None = None
    plan: Literal["free", "paid", "trial"] = "free"
    country: str = "de"


class Words:
    """A bag of words, each a random direction."""

    def __init__(self, fingerprint="words"):
        self.fingerprint = fingerprint

    def __call__(self, texts):
        def direction(word):
            return np.random.default_rng(zlib.crc32(word.encode())).normal(size=64)

        sums = np.array([sum(map(direction, text.split() or [""])) for text in texts])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def messages(count, topics=KNOWN, seed=0):
    chance = random.Random(seed)
    return [{"text": " ".join(chance.sample(WORDS[t], 4)), "topic": t} for t in chance.choices(topics, k=count)]


def accounts(count, seed=0):
    """Large is over 1,000 on the paid plan, and over 10 on the others. The country is noise."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        plan, amount = chance.choice(["free", "paid"]), 10 ** chance.uniform(0, 4)
        topic = "large" if amount > (1000 if plan == "paid" else 10) else "small"
        rows.append({"amount": amount, "plan": plan, "country": chance.choice(["de", "fr", "it"]), "topic": topic})
    return rows


def inbox(reads=("text",), encoder=None, fitted=None, **options):
    app = App("inbox", Message, fitted=fitted)
    terms = {} if "max_risk" in options else {"max_error": 0.1}
    app.question("topic", str).learn(reads, using=Head(encoder or Words()), **terms, **options)
    return app


def tally(app, rows):
    """The shares that are answered rightly, and wrongly."""
    given = [(app.decide(row)["topic"].value, row["topic"]) for row in rows]
    return np.mean([(value == truth, value not in (None, truth)) for value, truth in given], 0).tolist()


def trained(task, rows):
    head = Head(Words())
    return head.restore(task, head.train(task, rows, [row["topic"] for row in rows]))


def test_scores_are_those_of_kernel_ridge_regression():
    chance = np.random.default_rng(0)
    points, classes, new = chance.normal(0, 0.4, (40, 3)), np.arange(40) % 3, chance.normal(0, 0.4, (5, 3))
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=2).fit(points, np.eye(3)[classes])
    assert Neighbours(points, classes, 0.1).score(new, 3)[0] == pytest.approx(reference.predict(new), abs=1e-4)


def test_it_learns_how_a_skewed_number_and_a_category_interact_and_loads_no_encoder(tmp_path):
    app = inbox(["amount", "plan", "country"], tmp_path / "no such model")
    assert app.fit(accounts(400)).promised
    right, wrong = tally(app, accounts(200, seed=1))
    assert right > 0.85 and wrong <= 0.1


def test_a_missing_number_is_a_value_of_its_own_and_one_far_out_of_range_is_doubted():
    rows = [*accounts(200), *[{"amount": None, "plan": "free", "topic": "unknown"}] * 30]
    task = Task("topic", ("large", "small", "unknown"), {"amount": "number", "plan": "category"})
    asked = [{"amount": amount, "plan": "free"} for amount in (None, 5000.0, 1e300)]
    missing, usual, far = trained(task, rows).propose(task, asked)
    assert (missing.value, usual.value) == ("unknown", "large") and far.scores["large"] < 0.5 < usual.scores["large"]


def test_it_answers_on_known_topics_and_holds_back_a_new_one():
    app = inbox()
    assert "a gate holds back more" in str(app.fit(messages(300)))
    assert tally(app, messages(50, seed=1)) == pytest.approx([1, 0], abs=0.05)
    assert tally(app, [*messages(50, ["crypto"]), {"text": None, "topic": "card"}]) == [0, 0]


def teach_crypto(app):
    decisions = [app.decide(row) for row in messages(25, ["crypto"])]
    for decision in decisions:
        app.teach(decision, "topic", "crypto")
    return decisions


def test_labels_teach_a_new_class_which_outlasts_a_new_fit_until_they_are_retracted():
    app, later = inbox(), messages(40, ["crypto"], seed=1)
    app.fit(messages(300))
    decisions = teach_crypto(app)
    assert tally(app, later)[0] > 0.7
    app.fit(messages(300), seed=1)
    assert tally(app, later)[0] > 0.7
    for decision in decisions:
        app.teach(decision, "topic", None)
    assert tally(app, later) == [0, 0]
    assert all(app.replay(decision.trace).ok for decision in decisions)


def test_a_class_whose_labels_are_all_retracted_is_no_option_for_the_slow_path():
    app, slow = App("inbox", Message), Slow("card")
    app.question("topic", str).learn(["text"], min_confidence=1, using=Head(Words()), slow=slow)
    app.fit(messages(50))
    first, second, offered = app.decide({"text": "x"}), app.decide({"text": "y"}), []
    for decision, value in ((first, "crytpo"), (second, "crypto"), (first, "crypto"), (second, None), (first, None)):
        app.teach(decision, "topic", value)
        app.decide({"text": "z"})
        offered.append(set(slow.tasks[-1].options) - set(KNOWN))
    assert offered == [{"crytpo"}, {"crytpo", "crypto"}, {"crypto"}, {"crypto"}, set()]


def test_an_app_that_does_not_adapt_keeps_the_model_that_was_certified():
    app = inbox(adapt=False)
    app.fit(messages(300))
    teach_crypto(app)
    assert tally(app, messages(20, ["crypto"]))[0] == 0


def test_once_it_is_taught_its_true_error_is_no_longer_said_to_be_proved():
    app, [row] = inbox(max_risk=0.1), messages(1)
    app.fit(messages(300))
    app.teach(before := app.decide(row), "topic", row["topic"])
    assert before["topic"].promise["proved"].startswith("true error")
    assert app.decide(row)["topic"].promise["proved"] == "predicted risk"


@pytest.mark.parametrize(("question", "value"), [("mood", "card"), ("topic", 1.5)])
def test_a_label_that_answers_no_learned_question_is_refused(question, value):
    app = inbox()
    with pytest.raises(InvalidEvent):
        app.teach(app.decide({}), question, value)


def test_removing_points_leaves_what_never_adding_them_would():
    points = np.random.default_rng(0).normal(0, 0.4, (70, 3)).astype(np.float32)
    changed, direct = (Neighbours(points[:5], np.zeros(5, int), 0.1) for _ in range(2))
    for n in range(5, 70):
        changed.add(str(n), points[n - 1], 0)
        changed.add(str(n), points[n], n % 3)
    for n in range(5, 70):
        changed.remove(str(n)) if n % 2 else direct.add(str(n), points[n], n % 3)
    np.testing.assert_allclose(changed.score(points, 3)[0], direct.score(points, 3)[0], atol=1e-4)


def test_a_fit_with_another_encoder_is_void(tmp_path):
    file = inbox().fit(messages(300)).save(tmp_path / "inbox.model")
    same, other = (inbox(encoder=Words(name), fitted=file).decide(messages(1)[0]) for name in ("words", "other"))
    assert same["topic"].by == "s1" and "another text encoder" in other["topic"].reasons[-1]


@pytest.mark.parametrize(
    "inputs",
    [{"text": "text"}, {"amount": "number", "plan": "category"}, {"plan": "category", "country": "text"}],
    ids=["text", "numbers", "many equal rows"],
)
def test_a_proposal_does_not_depend_on_the_batch(inputs):
    rows = [text | account for text, account in zip(messages(300), accounts(300), strict=True)]
    task = Task("topic", ("large", "small"), inputs)
    head, asked = trained(task, rows[:200]), rows[200:]
    for row, together in zip(asked, head.propose(task, asked), strict=True):
        [alone] = head.propose(task, [row])
        # Rounding may pick another of two equally far points as the last neighbour, which has little weight.
        assert alone.scores == pytest.approx(together.scores, abs=0.005)
        assert (alone.value, alone.confidence) == (together.value, pytest.approx(together.confidence, abs=0.005))
