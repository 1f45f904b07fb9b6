"""A form, tickets that fill it in, and an encoder that needs no download."""

import json
import random
from typing import Literal
from zlib import crc32

import numpy as np
from pydantic import BaseModel, Field

from tests.llm_server import says

Tag = Literal["refund", "legal"]


class Ticket(BaseModel):
    id: str
    text: str


class Triage(BaseModel):
    team: Literal["cards", "loans"] = Field(description="Who should handle it")
    urgent: bool = Field(description="Whether it cannot wait a day")
    tags: list[Tag] = Field(description="All that the customer brings up")


class Words:
    """An encoder that counts words."""

    fingerprint = "words"

    def __call__(self, texts):
        vectors = np.zeros((len(texts), 256), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[crc32(word.encode()) % len(vector)] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def truth(text):
    words = text.split()
    tags = [tag for tag in ("refund", "legal") if tag in words]
    return {"team": "cards" if "card" in words else "loans", "urgent": "now" in words, "tags": tags}


def tickets(count):
    """Rows with a column for each field."""
    draw = random.Random(0)
    for number in range(count):
        words = [draw.choice(pair) for pair in (("card", "loan"), ("now", "later"), ("refund", ""), ("legal", ""))]
        text = " ".join(filter(None, [*words, f"w{number % 7}"]))
        yield {"text": text, **truth(text)}


def filled(form, **chances):
    """A reply with one token for each value. `chances` has, by field, the tokens' chances, the taken first."""
    tokens = ['{"answer": {']
    for place, (name, value) in enumerate(form.items()):
        tokens += [f'{", " if place else ""}"{name}": ', chances.get(name, json.dumps(value, ensure_ascii=False))]
    return says(json.dumps({"answer": form}, ensure_ascii=False), [*tokens, "}}"])
