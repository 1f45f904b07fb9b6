from collections import deque
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from vouchline import App, Count, VouchlineError
from vouchline.deciders import Proposal
from vouchline.operations.rulings import _Opener
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.protocols.decider import Lesson
from vouchline.processors.training.example_sets import RowFiles, example_sets
from vouchline.processors.training.rulings import Rulings

START = datetime(2026, 1, 1, tzinfo=UTC)


class Payment(BaseModel):
    id: str
    at: datetime
    card: str
    amount: float


class Remembers:
    """Notes what it is trained on, asked and taught."""

    fingerprint = "remembers:1"

    def __init__(self):
        self.trained, self.asked, self.taught = [], [], {}

    def train(self, task, rows, answers):
        self.trained = list(rows)
        return {"count": len(rows)}

    def restore(self, task, state):
        return self

    def propose(self, task, rows):
        self.asked += rows
        return [Proposal(False, 0.99)] * len(rows)

    def digest(self, task, row):
        return None

    def teach(self, task, lessons):
        self.taught |= lessons


def cards(hours=1, **terms):
    app, decider = App("cards", Payment, time="at"), Remembers()
    app.aggregate("recent", Count(), by="card", within=timedelta(hours=hours))
    app.question("fraud", bool).learn(["amount", "recent"], using=decider, **terms or {"max_error": 0.1})
    return app, decider


def payment(number, **fields):
    return {"id": f"p{number}", "at": START + timedelta(seconds=number), "card": "a", "amount": number} | fields


def rulings_on(app, traces):
    opener = _Opener(compiled(app))
    return Rulings([opener.example(trace, {"fraud": True}) for trace in traces], opener.left_out)


def fit(app, rows, rulings):
    reader = runtime(app).example_reader()
    files = RowFiles(deque(), deque(map(reader.parse, rows)), deque(), deque())
    return runtime(app).fit(example_sets(compiled(app), reader, files)._replace(rulings=rulings), 0)


def decided(count):
    running, _ = cards()
    return [running.decide(payment(1000 + number)).trace for number in range(count)]


def test_rulings_train_with_the_aggregates_that_they_had_and_never_tune_or_calibrate():
    traces, (app, decider) = decided(10), cards()
    rows = [payment(number, card=str(number), fraud=False) for number in range(100)]
    fitted = fit(app, [*rows, payment(1000, fraud=False)], rulings_on(app, traces[5:] + traces[:1]))
    ruled = [row for row in decider.trained if row["amount"] > 1000]
    assert [row["recent"] - ruled[0]["recent"] for row in ruled] == [0, 1, 2, 3, 4] and ruled[0]["recent"] >= 5
    assert all(row["amount"] <= 1000 for row in decider.asked) and fitted.promised
    assert "1 more are in the files already" in str(fitted) and "No calibration example has True" in str(fitted)

    for answer, is_taught in ((True, False), (False, True)):  # the fit has the first already
        runtime(app).models.teach("fraud", traces[5].case, Lesson(ruled[0], answer))
        assert (decider.taught[traces[5].case] is not None) == is_taught


def test_rulings_alone_fit_only_a_question_with_no_promise():
    app, _ = cards()
    rulings = rulings_on(app, decided(60))
    with pytest.raises(VouchlineError, match="rulings cannot prove the promise of fraud"):
        fit(app, [], rulings)
    assert "are held out" in str(fit(cards(min_confidence=0.5)[0], [], rulings_on(app, decided(100))))


def test_a_case_that_recorded_an_aggregate_of_another_window_is_left_out():
    app, decider = cards(hours=2)
    fitted = fit(app, [payment(number, fraud=False) for number in range(20)], rulings_on(app, decided(3)))
    assert "3 other labels are left out, as their case did not record recent as it is declared now" in str(fitted)
    assert all(row["amount"] < 1000 for row in decider.trained)
