"""An app whose made-up texts lie in one tight cloud for each subject. Subjects 0 to 11 are fitted, and the rest new.

The clouds of the new ones are tighter, so that each makes one theme.
"""

from functools import cache

import numpy as np
from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.app.app import runtime

KNOWN = 12


class Message(BaseModel):
    id: str
    text: str


class Clouds:
    fingerprint = "clouds:1"

    def __call__(self, texts):
        return np.array([_vector(text) for text in texts])


@cache
def _vector(text):
    subject, voice = map(int, text.split()[1::2]) if text.startswith("subject") else (999, 0)
    centre, noise = (np.random.default_rng(seed).normal(size=64) for seed in ([subject], [subject, voice + 1]))
    point = centre / np.linalg.norm(centre) + (0.3 + voice % 8 / 16) * (
        1 if subject < KNOWN else 0.7
    ) * noise / np.linalg.norm(noise)
    return (point / np.linalg.norm(point)).astype(np.float32)


def message(subject, voice):
    return {"id": f"m{subject}-{voice}", "text": f"subject {subject} voice {voice}"}


def team_of(event_id):
    return f"team {event_id[1:].partition('-')[0]}"


def examples():
    return [message(one, voice) | {"team": f"team {one}"} for voice in range(1000, 1060) for one in range(KNOWN)]


def declared(name="inbox", question="team", was=None, output="json", **settings):
    app = App(name, Message, output=output)
    asked = app.question(question, str, **({"was": was} if was else {}))
    asked.learn(reads=["text"], max_error=0.05, using=Head(Clouds()), **{"audit": 0} | settings)
    return app


@cache
def artifact():
    return declared().fit(examples()).artifact


def fitted(app=None):
    app = app or declared()
    runtime(app).use_model(artifact())
    return app
