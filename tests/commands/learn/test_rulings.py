"""Fitting on a running app's rulings, and erasing a case that a model has learned from, on the real broker."""

import json
import re

import pytest

from tests.deployment import eventually
from tests.llm_server import LLMServer, answer
from tests.processors.learning.scripted import NEXT
from tests.processors.llm.demonstrated import messages, shown, topic_of
from vouchline.processors.learning.origins import demonstrations_in
from vouchline.schemas.artifacts import read_artifact

APP = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import LLM, FewShot, Head, Proposal

class Message(BaseModel):
    id: str
    customer: str
    iban: str
    text: str
    easy: bool

app = App(NAME, Message, sensitive=["iban"], subject="customer")

class Unsure:
    fingerprint = "unsure:1"

    def propose(self, task, rows):
        return [Proposal("card", 0.3)] * len(rows)

app.question("topic", Literal["card", "loan", "fraud"]).learn(
    ["text"], using=Unsure(), slow=FewShot(LLM("name", url="URL"), 6, calls=100), min_confidence=0.99, audit=0
)
app.question("odd", bool).learn(["easy"], using=Head(), max_error=0.1, audit=0)
"""


def right_only_with_demonstrations(request):
    """Which rulings are drawn depends on the cases' random ids, and must not matter."""
    topic = topic_of(request.row["text"])
    return answer(topic if shown(request) else NEXT[topic], 0.95)


def event_of(row):
    return {name: value for name, value in row.items() if name != "topic"}


def on_topic(app):
    """The models that the topic has whole, by version."""
    latest = {message.key().decode(): message.value() for message in app.messages("_models")}
    return {key[:-2]: read_artifact(value) for key, value in latest.items() if value and key.endswith("/0")}


@pytest.mark.soak
def test_rulings_become_demonstrations_and_erasure_takes_them_out_of_every_model(deploy):
    with LLMServer(right_only_with_demonstrations) as server:
        app = deploy(APP.replace("URL", server.url))
        model, file = app.directory / f"{app.name}.model", app.directory / "odd.jsonl"
        file.write_text("\n".join(json.dumps(event_of(row) | {"odd": not row["easy"]}) for row in messages(120, 500)))

        def fit(*flags):
            return app.command("fit", file, "--rulings", "--bootstrap", app.bootstrap, *flags)

        def prompt_for(number):
            app.produce(event := event_of(messages(1, number)[0]))
            asked = lambda: [one for one in server.requests if one.row["text"].startswith(event["text"][:13])]  # noqa: E731
            return eventually(asked)[0]

        assert "has no topic" in fit().stderr
        run = app.run()
        rows = messages(62)
        app.produce(*map(event_of, rows))
        cases = {decision["id"]: decision["case"] for decision in app.read("decisions", 62)}
        labels = [{"id": row["id"], "question": "topic", "value": row["topic"], "by": "ann"} for row in rows]
        labels += [{"id": row["id"], "question": "odd", "value": not row["easy"], "by": "ann"} for row in rows[:10]]
        app.produce(*labels, topic="labels")
        app.messages("_joined", 72)
        app.produce({"id": "m60", "question": "topic", "kind": "retract", "by": "ann"}, topic="labels")
        app.messages("_joined", 73)
        assert app.command("erase", "--case", "m61", "--wait", 0).returncode == 0

        done = fit()
        assert done.returncode == 0, done.stdout + done.stderr
        used, held_out = re.search(r"(\d+) rulings and outcomes.*\n +(\d+) more are held out", done.stdout).groups()
        assert int(used) + int(held_out) == 60 and "6 demonstrations" in done.stdout
        assert re.search(r"odd: .*120 examples, 72 to train and tune, 48 to calibrate", done.stdout)
        first = model.read_bytes()
        assert read_artifact(first)["questions"]["odd"]["rulings"].keys() == {cases[f"m{n}"] for n in range(10)}
        run.await_log("using the model", times=2)
        texts = [case["text"] for case, _ in shown(prompt_for(100))]
        assert len(texts) == 6 and not any("DE000" in request.prompt for request in server.requests)

        # A demonstration is taken out at once, and cannot come back.
        text = next(one for one in texts if int(one.split()[1]) >= 10)
        erased = app.command("erase", "--subject", f"customer{text.split()[1]}", "--json")
        (record,) = erased.json()
        assert erased.returncode == 1 and "an erased demonstration was taken out" in record["to_do"][0]
        assert record["removed"][f"the demonstrations and rulings in {app.topic('_models')}"] == "gone"
        assert "the model in each worker's memory" in record["left"] and "memory" not in str(record["removed"])
        app.reconnect()
        assert not any(message.value() == first for message in app.messages("_models"))
        assert text not in str([on_topic(app), read_artifact(model.read_bytes())])
        run.await_log("using the model", times=4)
        assert [case["text"] for case, _ in shown(prompt_for(101))] == [one for one in texts if one != text]
        (app.directory / "copy.model").write_bytes(first)
        assert "was erased" in app.command("publish", app.directory / "copy.model", "--force").stderr
        assert "no earlier model" in app.command("rollback").stderr

        # What another decider has learned goes only with a new fit.
        learned = next(f"m{n}" for n in range(10) if not any(one.startswith(f"Message {n} ") for one in texts))
        erased = app.command("erase", "--case", learned, "--wait", 0, "--json")
        (record,) = erased.json()
        assert erased.returncode == 1 and not any(
            "_models" in place or "memory" in place for place in record["removed"]
        )
        assert cases[learned] in record["left"][app.topic("_models")] and cases[learned] in record["left"][str(model)]
        assert fit().returncode == 0
        run.await_log("using the model", times=6)
        assert app.command("erase", "--finish", "--wait", 0).returncode == 0
        app.reconnect()
        (kept,) = on_topic(app).values()
        assert cases[learned] not in str(kept) and len(demonstrations_in(kept["questions"]["topic"])) == 6
        assert "altered" not in app.audit()
