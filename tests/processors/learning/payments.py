"""An app on payments, whose events tell its deciders the chance of fraud."""

import numpy as np
from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import Proposal


class Payment(BaseModel):
    id: str = "p1"
    chance: float = 0.001
    second: bool = False
    amount: float | None = 20.0
    region: str = "north"


class Scorer:
    fingerprint = "scorer:1"

    def propose(self, task, rows):
        chances = [row["chance"] for row in rows]
        return [Proposal(p > 0.5, max(p, 1 - p), {True: p, False: 1 - p}) for p in chances]


class SecondOpinion:
    fingerprint, remote = "second:1", True

    def propose(self, task, rows):
        return [Proposal(row["second"], 0.9) for row in rows]


def screen(**options):
    app = App("screen", Payment)
    app.question("fraud", bool).learn(**{"reads": ["chance", "second"], "using": Scorer(), "audit": 0} | options)
    return app


def draws(count, seed, rate=0.05, apart=2.0, hidden=0.0):
    """Columns of chance, amount and fraud. Frauds lie `apart` deviations off, but for a `hidden` share of them.

    The amounts have a heavy tail.
    """
    random = np.random.default_rng(seed)
    fraud = random.random(count) < rate
    signal = random.normal(size=count) + apart * (fraud & (random.random(count) >= hidden))
    chance = 1 / (1 + (1 - rate) / rate * np.exp(apart**2 / 2 - apart * signal))
    return chance.round(6), (20 * (1 + random.pareto(2.0, count))).round(2), fraud


def payments(count, seed=0, second_right=0.97, **options):
    chance, amount, fraud = (column.tolist() for column in draws(count, seed, **options))
    lies = (np.random.default_rng([seed, 1]).random(count) > second_right).tolist()
    rows = zip(chance, amount, fraud, lies, strict=True)
    return [{"chance": p, "amount": a, "second": f != lie, "fraud": f} for p, a, f, lie in rows]
