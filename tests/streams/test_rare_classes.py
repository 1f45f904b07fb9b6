"""A promise on the money of a rare class, on the stream: from `fit` to a stop that outlasts the workers."""

import json
from pathlib import Path

import pytest

from tests.deployment import eventually, vouchline
from tests.processors.learning.payments import payments

APP = f"""
import sys
from datetime import timedelta
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.processors.learning.payments import Payment, Scorer
from vouchline import App

app = App(NAME, Payment, window=timedelta(seconds=1))
app.question("fraud", bool).learn(
    ["chance"], using=Scorer(), max_missed={{True: 0.3}}, weight="amount", max_weight=60, audit=0
)
"""


@pytest.mark.soak
def test_chargebacks_stop_a_question_that_misses_too_much_money(deploy):
    app = deploy(APP)
    examples = "\n".join(map(json.dumps, payments(1500, rate=0.3))).encode()
    fit = vouchline("fit", app.address, "-", "--capacity", "40%", stdin=examples)
    assert fit.returncode == 0 and "People can review 40% of the cases" in fit.stdout, fit.stdout + fit.stderr
    run = app.run(skip=["sink"])
    sent = []

    def send(rows):
        """Returns their answers. Each fraud is then reported."""
        rows = [row | {"id": f"p{number}"} for number, row in enumerate(rows, len(sent))]
        sent.extend(rows)
        app.produce(*rows)
        answers = {one["id"]: one["answers"]["fraud"] for one in app.read(count=len(sent))}
        reports = [{"id": row["id"], "question": "fraud", "value": True} for row in rows if row["fraud"]]
        app.produce(*(report | {"kind": "outcome"} for report in reports), topic="labels")
        return [answers[row["id"]] for row in rows]

    def reaches(state, labels=0):
        eventually(lambda: any(one["state"] == state and one["labels"] >= labels for one in app.read("calibration")))
        return app.read("calibration")[-1]

    answers = send(payments(200, 1, rate=0.3))
    frauds = [(min(row["amount"], 60), one["value"]) for row, one in zip(sent, answers, strict=True) if row["fraud"]]
    record = reaches("holding", len(frauds))
    missed = sum(amount for amount, value in frauds if value is False) / sum(amount for amount, _ in frauds)
    assert (record["kind"], record["error"]) == ("max_missed True by amount", pytest.approx(missed, abs=0.002))

    send([row | {"chance": 0.0001} for row in payments(150, 2, rate=0.5)])
    reaches("stopped")
    run.kill()
    app.run(skip=["sink"])
    eventually(lambda: "promise broken" in send([{"fraud": False}])[0]["reasons"][-1])
    assert app.audit() == {"ok": len(sent)}
