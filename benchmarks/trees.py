"""`Trees` beside `Head` on German Credit, and on the training week of the card payments."""

import time
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import DATA, report
from vouchline.deciders import Head, Task, Trees

FOLDS = 4
Examples = list[tuple[dict[str, Any], bool]]


def german_credit() -> Iterator[tuple[Examples, Examples]]:
    """Cross-validation on all twenty attributes. A code starts with an A."""
    lines = [line.split() for line in (DATA / "german_credit" / "german.data").read_text().splitlines()]
    examples = [
        ({f"a{at}": cell if cell.startswith("A") else float(cell) for at, cell in enumerate(cells)}, grade == "2")
        for *cells, grade in lines
    ]
    for fold in range(FOLDS):
        yield [one for at, one in enumerate(examples) if at % FOLDS != fold], examples[fold::FOLDS]


def card_fraud() -> Iterator[tuple[Examples, Examples]]:
    """The amount and the published features. The first two thirds of the week are to learn from."""
    payments = duckdb.read_parquet(str(DATA / "card_fraud" / "transactions.parquet"))
    features = duckdb.read_parquet(str(DATA / "card_fraud" / "published_features.parquet"))
    names = ["amount", *features.columns[1:]]
    week = payments.filter("\"at\" < '2018-08-01'").join(features, "id").order('"at", id').select("fraud", *names)
    examples = [(dict(zip(names, map(float, cells), strict=True)), bool(fraud)) for fraud, *cells in week.fetchall()]
    yield examples[: 2 * len(examples) // 3], examples[2 * len(examples) // 3 :]


def measure(decider: Head | Trees, labelled: Examples, fresh: Examples) -> list[float]:
    (rows, answers), (fresh_rows, truth) = zip(*labelled, strict=True), zip(*fresh, strict=True)
    task = Task("bad", (False, True), {name: "text" if type(v) is str else "number" for name, v in rows[0].items()})
    began = time.process_time()
    trained = decider.restore(task, decider.train(task, rows, answers))
    fitted = time.process_time()
    scores = [proposal.scores.get(True, 0) for proposal in trained.propose(task, fresh_rows)]
    micros = (time.process_time() - fitted) / len(fresh) * 1e6
    return [roc_auc_score(truth, scores), average_precision_score(truth, scores), fitted - began, micros]


if __name__ == "__main__":
    header = ["ROC AUC", "average precision", "seconds to train", "µs per row"]
    figures = {}
    for data in german_credit, card_fraud:
        splits = list(data())
        for decider in Trees(), Head():
            means = np.mean([measure(decider, *split) for split in splits], 0).round(3).tolist()
            figures[f"{data.__name__}, {type(decider).__name__}"] = dict(zip(header, means, strict=True))
    report([["", *header], *([name, *row.values()] for name, row in figures.items())], figures)
