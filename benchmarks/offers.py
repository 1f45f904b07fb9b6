"""Are two shops' offers the same product? A classifier proposes, and each offer gets at most one counterpart."""

import gzip
import json
import re
from collections import Counter
from datetime import timedelta
from difflib import SequenceMatcher
from math import log, sqrt
from typing import Any

from pydantic import BaseModel
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import DATA
from vouchline import App
from vouchline.deciders import Classifier


class Offer(BaseModel):
    name: str
    description: str
    price: str


class Pair(BaseModel):
    id: str
    left: Offer
    right: Offer


def read(split: str) -> list[dict[str, Any]]:
    file = DATA / "abt_buy" / f"{split}.jsonl{'.gz' * (split == 'train')}"
    with gzip.open(file) if split == "train" else file.open("rb") as lines:
        return list(map(json.loads, lines))


def squeezed(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text)


def words(text: str) -> set[str]:
    return set(map(squeezed, text.split())) - {""}


def grams(text: str) -> set[str]:
    return {word[at : at + 3] for word in (f" {word} " for word in words(text)) for at in range(len(word) - 2)}


def codes(text: str) -> set[str]:
    """What looks like a model number."""
    return {word for word in words(text) if len(word) > 3 and re.search(r"\d", word) and re.search("[a-z]", word)}


TRAIN = read("train") + read("valid")
_TEXTS = {f"{offer['name']} {offer['description']}" for row in TRAIN for offer in (row["left"], row["right"])}
_SEEN = Counter(term for text in _TEXTS for term in words(text) | grams(text))
COLOURS = {"black", "white", "silver", "red", "blue", "pink", "green", "gray", "gold", "orange", "purple", "stainless"}


def overlap(one: set[str], other: set[str]) -> list[float]:
    """The cosine, and the share of each that the other has, with rare terms counting more."""
    both, first, second = (
        sum(log(len(_TEXTS) / (1 + _SEEN[term])) ** 2 for term in sorted(terms)) for terms in (one & other, one, other)
    )
    return [both / (sqrt(first * second) or 1), both / (first or 1), both / (second or 1)]


def found(wanted: set[str], text: str) -> list[float]:
    """How much of the best and the worst of these the text holds, in one piece."""
    within = squeezed(text)
    runs = [(SequenceMatcher(None, c, within, False).find_longest_match().size, len(c)) for c in sorted(wanted)]
    run, whole = max(runs, key=lambda pair: (pair[0] / pair[1], pair[0]), default=(-1, 1))
    return [run / whole, run, whole - run, min((a / b for a, b in runs), default=-1)]


def features(left: dict[str, str], right: dict[str, str]) -> list[float]:
    names, wholes = (left["name"], right["name"]), [f"{one['name']} {one['description']}" for one in (left, right)]
    row = [x for cut in (words, grams) for texts in (names, wholes) for x in overlap(*map(cut, texts))]
    for name, other, whole in zip(names, names[::-1], wholes[::-1], strict=True):
        row += [*overlap(words(name), words(whole)), *overlap(grams(name), grams(whole))]
        row += [
            *found(codes(name), whole),
            *found(codes(name), other),
            *found({squeezed(name.split()[-1]) or "?"}, whole),
        ]
        row += found({squeezed(name.split()[0]) or "?"}, whole)[:1]
        numbers = set(re.findall(r"\d+", name))
        row += [len(numbers - set(re.findall(r"\d+", whole))), len(numbers), len(words(name) & COLOURS - words(whole))]
    row.append(
        max((SequenceMatcher(None, a, b).ratio() for a in codes(names[0]) for b in codes(wholes[1])), default=-1)
    )
    prices = [float(offer["price"]) for offer in (left, right) if offer["price"]]
    return [*row, min(prices) / max(prices) if len(prices) == 2 else -1]


def of_rows(rows: Any) -> list[list[float]]:
    return [features(json.loads(row["left"]), json.loads(row["right"])) for row in rows]


# A match counts thrice, since the limit takes back most false ones. The settings were chosen on the validation pairs.
trees = HistGradientBoostingClassifier(
    max_iter=300, learning_rate=0.05, max_leaf_nodes=12, max_features=0.3, class_weight={0: 1, 1: 3}, random_state=0
)
trees.fit([features(row["left"], row["right"]) for row in TRAIN], [row["label"] for row in TRAIN])
trees.fingerprint = "offers:1"

app = App("offers", Pair)
match = app.question("match", bool)
match.learn(["left", "right"], min_confidence=0, audit=0, using=Classifier(trees, features=of_rows))
match.limit(True, to=1, per=["left", "right"], otherwise=False, wait=timedelta(seconds=45))
