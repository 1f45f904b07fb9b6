"""An app whose events tell its deciders what to propose."""

import random
from typing import Literal

from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import Proposal
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.engine.pipeline import SLOW_STAGES, STAGES
from vouchline.processors.engine.reviews import open_questions
from vouchline.schemas.events import to_json

Topic = Literal["card", "loan", "fraud"]
NEXT = {"card": "loan", "loan": "fraud", "fraud": "card"}


class Ticket(BaseModel):
    id: str = "t1"
    guess: str = "card"
    sure: float = 0.99
    novelty: float | None = None
    second: str = "card"
    region: str = "north"


class Quick:
    """Proposes the ticket's `guess`, and gives the rest of its confidence to the NEXT topic."""

    def __init__(self, fingerprint="quick:1"):
        self.fingerprint = fingerprint

    def propose(self, task, rows):
        scores = [{row["guess"]: row["sure"], NEXT.get(row["guess"], "card"): 1 - row["sure"]} for row in rows]
        return [Proposal(r["guess"], r["sure"], s, r["novelty"]) for r, s in zip(rows, scores, strict=True)]


class Slow:
    """Gives or raises its `replies`, one for each round and then the last again. With none, the ticket's `second`."""

    fingerprint, remote = "slow:1", True

    def __init__(self, *replies):
        self.replies, self.tasks = replies, []

    def propose(self, task, rows):
        self.tasks.append(task)
        reply = self.replies[: len(task.feedback) + 1][-1] if self.replies else rows[0]["second"]
        if isinstance(reply, Exception):
            raise reply
        return [Proposal(reply, 0.95) if isinstance(reply, str) else reply]


class Absent:
    """Stands for a model that is not on this machine."""

    @property
    def fingerprint(self):
        raise AssertionError("the model was loaded")

    def propose(self, task, rows):
        raise AssertionError("the model was asked")


def desk(fitted=None, type=Topic, **options):
    """The app and its question. With no promise, a proposal needs a confidence of 0.8."""
    app = App("desk", Ticket, fitted=fitted)
    terms = {} if options.keys() & {"max_error", "max_risk", "max_missed"} else {"min_confidence": 0.8}
    defaults = {"reads": ["guess", "sure", "novelty", "second"], "using": Quick(), "audit": 0}
    return app, app.question("topic", type).learn(**defaults | terms | options)


def examples(count, sure=0.99, right=None, second_right=1.0, seed=0, **fields):
    """The guess is `right` with that chance, by default as often as it says. A wrong second opinion is any other."""
    chance, rows = random.Random(f"{seed} {sure} {fields}"), []
    for topic in chance.choices(list(NEXT), k=count):
        guess = topic if chance.random() < (sure if right is None else right) else NEXT[NEXT[topic]]
        second = topic if chance.random() < second_right else NEXT[topic]
        rows.append({"guess": guess, "sure": sure, "second": second, "topic": topic} | fields)
    return rows


def answer(app, **fields):
    """The answer to one ticket, once its trace has replayed."""
    decision = app.decide(fields)
    assert (finding := app.replay(decision.trace)).ok, finding
    return decision["topic"]


def at_the_gate(app, **fields):
    """A case that has come through dispatch once."""
    case = compiled(app).pipeline.open(compiled(app).reader.read(to_json(fields), "c1", 0), "c1")
    compiled(app).pipeline.run([case], STAGES, runtime(app).driver.context)
    return case


def review(app, **fields):
    """What a person is shown of one ticket, or None."""
    case = at_the_gate(app, **fields)
    compiled(app).pipeline.run([case], SLOW_STAGES if case.referred else (), runtime(app).driver.context)
    return open_questions(case).get("topic")


def not_fraud(topic: Topic) -> bool:
    return topic != "fraud"


def served(region: str) -> bool:
    return region != "abroad"
