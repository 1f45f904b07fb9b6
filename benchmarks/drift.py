"""How soon new Banking77 intents raise a drift alarm, and how often none do.

Each split's own stream goes through the whole slow loop. For finer figures, its cases are then drawn again in other
orders, for the detector of unfamiliar inputs alone.
"""

import os
import random
from argparse import ArgumentParser
from functools import partial
from multiprocessing import get_context
from statistics import median
from typing import Any

from benchmarks import intents, report
from benchmarks.intents import BEFORE, NOVEL_SHARE, Row, Split
from benchmarks.loop import Loop
from benchmarks.shifts import PROMISE, Embedded, Message
from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.windows.drift import Strangeness

ORDERS, SOLVI = 25, 68


def alarm_at(digits: list[str]) -> int:
    detector = Strangeness()
    return next((place for place, digit in enumerate(digits, 1) if detector.observe(digit)), len(digits) + 1)


def run(encoder: Embedded, split: Split, seed: int) -> dict[str, Any]:
    app = App("intents", Message)
    app.question("intent", str).learn(reads=["text"], max_error=PROMISE, using=Head(encoder))
    app.fit(split.fit, calibration=split.calibration)
    loop = Loop(app, apart=1000)
    for start in range(0, len(split.stream), 20):
        loop.decide(list(map(intents.event, split.stream[start : start + 20])))
        if start + 20 == BEFORE:
            false = len(loop.published["drift"])

    digits = "".join(summary["strange"]["intent"] for summary in loop.summaries)
    fitted, chance, alarms = {row["intent"] for row in split.fit}, random.Random(seed), []
    pairs = list(zip(digits, split.stream, strict=True))
    known, novel = ([digit for digit, row in pairs if (row["intent"] in fitted) == which] for which in (True, False))
    for _ in range(ORDERS):
        after = [chance.choice(novel if chance.random() < NOVEL_SHARE else known) for _ in range(1000)]
        alarms.append(alarm_at(chance.sample(known, BEFORE) + after))
    return {"false": false, "own": alarm_at(list(digits)), "others": alarms}


def fresh(encoder: Embedded, train: list[Row], test: list[Row], seed: int) -> dict[str, Any]:
    return run(encoder, intents.fresh(train, test, seed, 1), seed)


def delay(alarms: list[int]) -> float:
    return median(at - BEFORE for at in alarms if at > BEFORE)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--dev", action="store_true", help="stream held-out training rows")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    train, test = intents.read("banking77", "train"), intents.read("banking77", "test")
    encoder = Embedded([row["text"] for row in train + test])
    seeds = range(1000 * options.dev, 1000 * options.dev + options.splits)
    with get_context("spawn").Pool() as pool:
        runs = pool.map(partial(fresh, encoder, train, [] if options.dev else test), seeds)
    others = [at for one in runs for at in one["others"]]
    figures = {
        "median_delay": delay([one["own"] for one in runs]),
        "splits_with_a_false_alarm": sum(one["false"] > 0 for one in runs),
        "median_delay_in_other_orders": delay(others),
        "false_alarm_share_in_other_orders": sum(at <= BEFORE for at in others) / len(others),
    }
    if not options.dev:
        figures |= {"published_split_delay": run(encoder, intents.published(), 0)["own"] - BEFORE, "solvi": SOLVI}
    report([["events, and alarms in 1,000 unshifted ones", "figure"], *figures.items()], figures)
