"""An app whose made-up texts lie in overlapping clouds, with enough examples for a rehearsal.

The subjects from `KNOWN` on are new, and each lies beside a known one.
"""

import random
from functools import cache

import numpy as np
from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.app.app import runtime

KNOWN, NEW = 20, 6


class Message(BaseModel):
    id: str
    text: str


class Clouds:
    fingerprint = "paired clouds:1"

    def __call__(self, texts):
        return np.array([_vector(text) for text in texts])


def _direction(*seed):
    vector = np.random.default_rng(seed).normal(size=32)
    return vector / np.linalg.norm(vector)


@cache
def _vector(text):
    subject, voice = map(int, text.split()) if text[0].isdigit() else (0, 0)
    point = (
        _direction(1, subject % 10)
        + 0.6 * _direction(2, subject)
        + (0.5 + voice % 9 / 12) * _direction(3, subject, voice)
    )
    return (point / np.linalg.norm(point)).astype(np.float32)


def message(subject, voice):
    return {"id": f"m{voice}", "text": f"{subject} {voice}"}


def team_of(event):
    return f"team {event['text'].split()[0]}"


def stream(before, after, seed=0):
    """After `before` events, the new subjects are two in five."""
    chance = random.Random(seed)
    is_new = [False] * before + [chance.random() < 0.4 for _ in range(after)]
    subjects = [KNOWN + chance.randrange(NEW) if new else chance.randrange(KNOWN) for new in is_new]
    return [message(subject, 10_000 * (seed + 1) + voice) for voice, subject in enumerate(subjects)]


def declared(**settings):
    return learning(App("inbox", Message), **settings)


def learning(app, **settings):
    app.question("team", str).learn(reads=["text"], max_error=0.05, using=Head(Clouds()), audit=0, **settings)
    return app


def examples(count=1300):
    return [event | {"team": team_of(event)} for event in (message(voice % KNOWN, voice) for voice in range(count))]


@cache
def artifact():
    return declared().fit(examples()).artifact


def fitted():
    app = declared()
    runtime(app).use_model(artifact())
    return app
