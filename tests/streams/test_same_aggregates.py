"""Every way to run an app gives its aggregates the values that a plain list does, labels included."""

import csv
import json
import time

import pytest

from tests.deployment import here
from tests.processors.aggregates.cards import NAMES, cards_app, expected, observed, traffic
from tests.serving.served_app import opened
from tests.streams.test_aggregates import CARDS, found, send
from vouchline.processors.app.app import runtime

EVENTS = traffic(3, 120, label_share=0)
ROWS = [event | {"fraud": [True, False, None][int(event["id"]) % 5 % 3]} for event in EVENTS]
LABELS = {row["id"]: {"id": row["id"], "question": "fraud", "value": row["fraud"], "kind": "outcome"} for row in ROWS}
RECORDS = [one for event in EVENTS for one in (event, LABELS[event["id"]]) if one.get("value", True) is not None]
EXPECTED = expected(RECORDS)

STRICT = """
from tests.processors.aggregates import cards

class Payment(cards.Payment, extra="forbid"):
    pass

original, cards.Payment = cards.Payment, Payment
app = cards.cards_app("cards")
cards.Payment = original
"""


def seen(decisions):
    return {one["id"]: observed({name: given["value"] for name, given in one["answers"].items()}) for one in decisions}


def written(rows, file):
    if file.suffix == ".jsonl":
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return file
    flat = [row | {f"merchant.{name}": value for name, value in row["merchant"].items()} for row in rows]
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, [name for name in flat[0] if name != "merchant"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(flat)
    return file


@pytest.fixture
def strict(tmp_path):
    """The app, with a model that forbids extra fields."""
    (tmp_path / "strict_cards.py").write_text(STRICT)
    return f"{tmp_path}/strict_cards.py:app"


def test_decide_does():
    app, decisions = cards_app(), []
    for event, row in zip(EVENTS, ROWS, strict=True):
        decisions.append(app.decide(event))
        app.teach(decisions[-1], "fraud", row["fraud"])
    assert seen(decision.to_dict() for decision in decisions) == EXPECTED


def test_fit_does(monkeypatch):
    app, fitted = cards_app(), []
    app.question("risky", bool).learn(list(NAMES), min_confidence=0.5)
    fit = runtime(app).fit
    monkeypatch.setattr(runtime(app), "fit", lambda sets, *rest: fitted.append(sets) or fit(sets, *rest))
    app.fit(row | {"risky": row["card"] == "a"} for row in ROWS)
    facts = {case.event_id: [case.facts[name] for name in NAMES] for case, _ in fitted[0].training}
    assert {id: [value if value is None else float(value) for value in values] for id, values in facts.items()} == {
        id: values for id, (values, _) in EXPECTED.items()
    }


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_ask_does_and_counts_no_row_whose_label_is_bad(strict, tmp_path, name):
    bad = ROWS[0] | {"id": "bad", "fraud": "perhaps"}
    done = here("ask", strict, written([bad, *ROWS], tmp_path / name))
    assert seen(done.json()) == EXPECTED
    assert done.returncode == 2 and "fraud: " in done.stderr


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
def test_test_does_with_what_is_expected_as_the_label(strict, tmp_path, name):
    rows = [row | {"seen": json.dumps(EXPECTED[row["id"]][0])} for row in ROWS]
    rows = [{name: value for name, value in row.items() if value is not None} for row in rows]  # or it must abstain
    done = here("test", strict, written(rows, tmp_path / name))
    frauds = sum(row["fraud"] is True for row in ROWS)  # which the app's rule misses
    assert "seen is" not in done.stdout and done.stdout.endswith(f"{frauds} failed, {len(ROWS) - frauds} passed\n")


def test_test_does_with_labels_of_their_own(strict, tmp_path):
    cases = [
        {"event": event, "expect": {"seen": json.dumps(EXPECTED[row["id"]][0]), "fraud": False}}
        | {"labels": {"fraud": row["fraud"]}}
        for event, row in zip(EVENTS, ROWS, strict=True)
    ]
    assert here("test", strict, written(cases, tmp_path / "cases.jsonl")).stdout == f"{len(ROWS)} passed\n"


def test_serve_with_no_broker_does_through_repeats():
    """It has no route for outcomes."""
    with opened(cards_app(), tokens=False) as served:
        decisions = [served.nobody.post("/ask", json=event).json() for event in EVENTS for _ in range(2)]
    assert seen(decisions) == expected(EVENTS)


def test_kafka_does(deploy, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    app = deploy(CARDS).create_topics()
    send(app, RECORDS, int(time.time() * 1000) - 10_000)
    app.run()
    assert found(app, len(EVENTS)) == EXPECTED
