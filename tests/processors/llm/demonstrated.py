"""An app with demonstrations, its examples, and a scripted model that knows a topic only once it is shown one."""

import json
import re
from typing import Literal

from pydantic import BaseModel

from tests.llm_server import answer
from vouchline import App
from vouchline.deciders import LLM, FewShot, Proposal

WORDS = {"card": "plastic", "loan": "borrowing", "fraud": "thief"}


class Message(BaseModel):
    id: str = "m"
    customer: str = "anyone"
    iban: str = ""
    text: str
    easy: bool = False


class KnowsEasyOnes:
    fingerprint = "easy:1"

    def propose(self, task, rows):
        return [Proposal(topic_of(row["text"]), 0.99) if row["easy"] else Proposal("card", 0.3) for row in rows]


def topic_of(text):
    return next(topic for topic, word in WORDS.items() if word in text)


def messages(count, start=0):
    """Every other one is easy."""
    topics = list(WORDS)
    return [
        {
            "id": f"m{n}",
            "customer": f"customer{n}",
            "iban": f"DE{n:020}",
            "text": f"Message {n} is about the {WORDS[topics[n % 3]]} on my account DE{n:020}",
            "easy": n % 2 == 0,
            "topic": topics[n % 3],
        }
        for n in range(start, start + count)
    ]


def shown(request):
    """The case and the reply of each demonstration in a request."""
    turns = [message["content"] for message in request.body["messages"][1:-1]]
    cases = [json.loads(re.search(r"\[\[ ## case ## \]\]\n(.*)", turn)[1]) for turn in turns[::2]]
    return list(zip(cases, map(json.loads, turns[1::2]), strict=True))


def learns_from_demonstrations(request):
    known = {topic_of(case["text"]): reply["answer"] for case, reply in shown(request)}
    return answer(known.get(topic_of(request.row["text"]), "card"), 0.95)


def inbox(url, fitted=None, wrap=lambda decider: decider, temperature=0, calls=100, **options):
    app = App("inbox", Message, fitted=fitted, sensitive=["iban"], subject="customer")
    terms = {} if "max_error" in options else {"min_confidence": 0.8}
    slow = wrap(FewShot(LLM("name", url=url, prices=(1, 1), temperature=temperature), 6, calls=calls))
    defaults = {"reads": ["text", "easy"], "using": KnowsEasyOnes(), "slow": slow, "audit": 0, "adapt": False}
    app.question("topic", Literal["card", "loan", "fraud"]).learn(**defaults | terms | options)
    return app
