"""`max_missed` on the Handbook's card payments: the frauds that are approved, and the payments that are held back.

A payment is held back unless it is approved with no person: it goes to a person, or is answered "fraud".
With a number after the name, the whole split lies so many weeks earlier. `--by-amount` adds the weighted promise.
"""

import sys
from argparse import ArgumentParser
from datetime import datetime
from typing import Any

import duckdb
import numpy as np
from pydantic import create_model

from benchmarks import DATA, report
from benchmarks.card_fraud import TOLERANCES, TRAINING_STARTS, WEEK, Row, inputs, split
from benchmarks.cards import DAYS, payments
from vouchline import App
from vouchline.deciders import Trees

PROMISES: dict[str, dict[str, Any]] = {
    "max_missed": {"max_missed": {True: 0.35}},
    "max_missed by amount": {"max_missed": {True: 0.35}, "weight": "amount"},
}
INPUTS = [f"input_{number}" for number in range(23)]
KEPT = 4
"""Of the honest payments that are trained on, one in so many is kept. All of those to calibrate on are."""


def window_features() -> dict[int, list[float]]:
    """The twelve features of `cards`, by SQL, which is quicker than the stream. They must be the published ones."""
    columns = []
    for days in DAYS:
        own = f'over (partition by customer order by "at" range {days * 86400 - 1} preceding)'
        delayed = f"range between {(days + 7) * 86400 - 1} preceding and {7 * 86400} preceding"
        reported = f'over (partition by terminal order by "at" {delayed})'
        columns += [f"count(*) {own}", f"avg(amount) {own}", f"count(*) {reported}"]
        columns.append(f"coalesce(avg(fraud::int) {reported}, 0)")
    table = duckdb.read_parquet(str(DATA / "card_fraud" / "transactions.parquet"))
    timed = table.project('* replace (epoch("at")::bigint as "at")')
    ours = {id: found for id, *found in timed.project(", ".join(["id", *columns])).fetchall()}
    published = np.array(duckdb.read_parquet(str(DATA / "card_fraud" / "published_features.parquet")).fetchall(), float)
    differing = np.abs([ours[int(id)] for id in published[:, 0]] - published[:, 1:]) > TOLERANCES
    assert differing.any(axis=1).mean() < 1e-4, "more differ than the payments that share a second"
    return ours


def weeks(rows: list[Row], start: datetime) -> tuple[list[Row], list[Row], list[Row]]:
    """Three weeks to train on, the week from `start` to calibrate on, and after a week's delay one to test.

    The last two leave out the cards that are known to be stolen, as the Handbook does.
    """
    training = [row for row in rows if start - 3 * WEEK <= row["at"] < start]
    calibration = split(rows, start - 2 * WEEK)[1]
    return [row for row in training if row["fraud"] or row["id"] % KEPT == 0], calibration, split(rows, start)[1]


def example(row: Row, features: list[float]) -> Row:
    given = dict(zip(INPUTS, map(float, inputs(row, features)), strict=True))
    return given | {"id": row["id"], "amount": row["amount"], "fraud": bool(row["fraud"])}


def measure(promise: dict[str, Any], training: list[Row], calibration: list[Row], test: list[Row]) -> dict[str, float]:
    fields: dict[str, Any] = dict.fromkeys([*INPUTS, "amount"], (float, ...))
    app = App("rare_fraud", create_model("Scored", id=(int, ...), **fields))
    app.question("fraud", bool).learn(INPUTS, using=Trees(), **promise)
    print(app.fit(training, calibration=calibration), file=sys.stderr)
    answers = [decision["fraud"].value for decision in app.decide_all(test)]
    approved = np.array([answer is False for answer in answers])
    fraud, amount = (np.array([row[name] for row in test]) for name in ("fraud", "amount"))
    shares = {
        "frauds_missed": approved[fraud].mean(),
        "fraud_money_missed": np.average(approved[fraud], weights=amount[fraud]),
        "held_back": 1 - approved.mean(),
        "to_a_person": answers.count(None) / len(answers),
    }
    return {name: round(float(share), 4) for name, share in shares.items()}


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("earlier", type=int, nargs="?", default=0)
    parser.add_argument("--by-amount", action="store_true")
    arguments = parser.parse_args()
    start = TRAINING_STARTS - arguments.earlier * WEEK
    promises = {name: promise for name, promise in PROMISES.items() if arguments.by_amount or "weight" not in promise}
    features = window_features()
    training, calibration, test = (
        [example(row, features[row["id"]]) for row in part] for part in weeks(payments(), start)
    )
    found = {name: measure(promise, training, calibration, test) for name, promise in promises.items()}
    header = ["promise", *(name.replace("_", " ") for name in found["max_missed"])]
    table = [header, *([name, *(f"{share:.2%}" for share in shares.values())] for name, shares in found.items())]
    report(table, found | {"payments": len(test), "frauds": sum(row["fraud"] for row in test)})
