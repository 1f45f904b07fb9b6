"""Banking77 requests inside long texts, read whole and as version 0.1.0 read them: by their first 256 tokens.

All rows are training rows. `--seed 1` is what the settings were chosen on.
"""

import json
import random
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks import DATA, intents, report
from benchmarks.intents import Row
from benchmarks.shifts import Embedded, Message
from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.documents.retrieval import sentences
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder

FILLER = 1700
"""In characters, so that even a text of long words has over 256 tokens."""
NEW_INTENTS = 7

CHAT = [  # model-written
    "Hello, I hope you are having a good week.",
    "Sorry in advance for the long message.",
    "I have been with you for about six years now.",
    "We moved house in the spring and it has been a busy time.",
    "My daughter started school last month.",
    "The weather here has been dreadful all week.",
    "I am writing this on the train, so please excuse any typos.",
    "A colleague recommended you to me a while ago.",
    "Work has been hectic, which is why I did not write sooner.",
    "We are planning a trip to see my parents over the holidays.",
    "Thank you for taking the time to read this.",
    "I look forward to hearing from you.",
    "Sent from my phone.",
    "This email is confidential and meant only for its addressee.",
    "Please consider the environment before printing.",
]


class Remembering:
    """The default encoder, which embeds no text twice. With `cuts`, it claims to read any text whole."""

    def __init__(self, known: dict[str, Any], *, cuts: bool) -> None:
        self._encoder, self._known = SentenceEncoder(DEFAULT_ENCODER), known
        self.fingerprint = self._encoder.fingerprint
        self.fits = (lambda _: True) if cuts else self._encoder.fits

    def __call__(self, texts: Sequence[str]) -> list[Any]:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._encoder(new), strict=True))
        return [self._known[text] for text in texts]


class Writer:
    """Puts requests into long texts."""

    def __init__(self, chance: random.Random, held_out: Sequence[Row]) -> None:
        self._chance, self._held_out = chance, held_out
        with (DATA / "ragtruth" / "summary.jsonl").open() as file:
            articles = sorted({json.loads(line)["source"] for line in file})
        self.news = [text[slice(*span)].strip() for text in chance.sample(articles, 10) for span in sentences(text)]

    def filler(self, pool: Sequence[str]) -> list[str]:
        chosen: list[str] = []
        pool = self._chance.sample(pool, 4) if pool is CHAT else pool
        while sum(map(len, chosen)) < FILLER:
            chosen.append(self._chance.choice(pool))
        return chosen

    def within(self, pool: Sequence[str], place: float, request: Row) -> str:
        filler = self.filler(pool)
        filler.insert(round(place * len(filler)), _sentence(request))
        return " ".join(filler)

    def _of_another(self, request: Row) -> list[str]:
        intent = self._chance.choice([row for row in self._held_out if row["intent"] != request["intent"]])["intent"]
        return [_sentence(row) for row in self._held_out if row["intent"] == intent]

    def after_another(self, request: Row) -> str:
        return " ".join([self._of_another(request)[0], *self.filler(CHAT), _sentence(request)])

    def after_repeats(self, request: Row) -> str:
        return " ".join([*self.filler(self._of_another(request)[:1]), _sentence(request)])

    def run_on(self, request: Row) -> str:
        return self.after_repeats(request).translate(str.maketrans("", "", ".?!\n"))


def _sentence(row: Row) -> str:
    text = row["text"].strip()
    return text if text.endswith((".", "?", "!")) else f"{text}."


def fitted(encoder: Remembering, examples: Sequence[Row]) -> App:
    """With no risk gate, so that a text's answer does not depend on the texts before it."""
    app = App("intents", Message)
    app.question("intent", str).learn(reads=["text"], max_error=0.05, adapt=False, using=Head(encoder))
    app.fit(examples)
    return app


def outcome(app: App, rows: Sequence[Row]) -> list[int]:
    """How many are answered rightly, and how many wrongly."""
    answers = [(app.decide({"id": row["id"], "text": row["text"]})["intent"].value, row["intent"]) for row in rows]
    return [sum(given == true for given, true in answers), sum(given not in (true, None) for given, true in answers)]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--texts", type=int, default=40, help="of each kind")
    arguments = parser.parse_args()

    chance, rows = random.Random(arguments.seed), intents.read("banking77", "train")
    texts = [row["text"] for row in intents.read("banking77", "train", "test")]
    known = dict(zip(texts, Embedded(texts)(texts), strict=True))
    chance.shuffle(rows)
    hidden = chance.sample(sorted({row["intent"] for row in rows}), NEW_INTENTS)
    new, rows = ([row for row in rows if (row["intent"] in hidden) == which] for which in (True, False))
    held_out, examples = rows[:1000], rows[1000:]
    writer = Writer(chance, held_out)
    kinds: dict[str, tuple[Sequence[Row], Callable[[Row], str]]] = {
        "the request alone": (held_out, lambda row: row["text"]),
        "first, then chat": (held_out, lambda row: writer.within(CHAT, 0, row)),
        "last, after chat": (held_out, lambda row: writer.within(CHAT, 1, row)),
        "anywhere in news": (held_out, lambda row: writer.within(writer.news, chance.random(), row)),
        "last, after another request and chat": (held_out, writer.after_another),
        "last, after another request repeated": (held_out, writer.after_repeats),
        "the same with no punctuation": (held_out, writer.run_on),
        "of a new intent, after another request": (new, writer.after_another),
    }
    apps = {name: fitted(Remembering(known, cuts=name == "cut"), examples) for name in ("whole", "cut")}
    figures = {}
    for kind, (requests, write) in kinds.items():
        written = [
            row | {"id": f"{kind} {row['id']}", "text": write(row)} for row in chance.sample(requests, arguments.texts)
        ]
        figures[kind] = {name: outcome(app, written) for name, app in apps.items()}
    table = [[kind, *(f"{right} / {wrong}" for right, wrong in by.values())] for kind, by in figures.items()]
    report([[f"right / wrong of {arguments.texts}", *apps], *table], figures)
