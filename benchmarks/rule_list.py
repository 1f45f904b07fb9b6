"""`RuleList` beside solvi's rule list, each with its defaults, from the same 200 labels.

`--gallery FILE` adds solvi's own tickets. FILE is `gallery/01_support_triage/task.py` in a checkout of solvi.
"""

import argparse
import csv
import json
import random
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import DATA, peer, report
from vouchline.deciders import RuleList, Task
from vouchline.examples.triage_messages import messages

LABELS, FRESH = 200, 1000
SEEDS = range(5)
"""The settings were chosen on the seeds from 100."""
INTENTS = 8
WRONG_LABELS = 0.15

Examples = list[tuple[str, str]]


def from_peer(script: str, *arguments: object) -> Any:
    return json.loads(subprocess.check_output(peer.command(peer.SOLVI, script, *arguments)))


def banking77(seed: int) -> Examples:
    """The training rows of a few intents, shuffled."""
    with (DATA / "banking77" / "train.csv").open(newline="") as file:
        rows = [(text, intent) for text, intent in list(csv.reader(file))[1:]]
    draw = random.Random(seed)
    intents = draw.sample(sorted({intent for _, intent in rows}), INTENTS)
    chosen = [row for row in rows if row[1] in intents]
    return draw.sample(chosen, len(chosen))


def mislabelled(examples: Examples, share: float, seed: int) -> Examples:
    """The examples, with a share of those to learn from labelled at random."""
    draw, classes = random.Random(f"labels {seed}"), sorted({answer for _, answer in examples})
    noisy = [(text, draw.choice(classes) if draw.random() < share else answer) for text, answer in examples[:LABELS]]
    return noisy + examples[LABELS:]


def data_sets(gallery: Path | None, seeds: Sequence[int]) -> Iterator[tuple[str, list[Examples]]]:
    """Each with its examples for each seed."""
    if gallery:
        tickets = from_peer("gallery_tickets", gallery, LABELS + FRESH, *seeds)
        yield "solvi's tickets, its cue words", [[(cues, intent) for _, cues, intent in some] for some in tickets]
        yield "solvi's tickets, whole", [[(text, intent) for text, _, intent in some] for some in tickets]
    made_up = [[(one["text"], one["team"]) for one in messages(LABELS + FRESH, seed=seed)] for seed in seeds]
    yield "the triage example's messages", made_up
    real = list(map(banking77, seeds))
    yield f"Banking77, {INTENTS} intents", real
    yield (
        f"the same, {WRONG_LABELS:.0%} of labels at random",
        [mislabelled(some, WRONG_LABELS, seed) for some, seed in zip(real, seeds, strict=True)],
    )


def split_of(examples: Examples) -> dict[str, Any]:
    rows = [({"text": text}, answer) for text, answer in examples]
    return {"labelled": rows[:LABELS], "fresh": rows[LABELS : LABELS + FRESH]}


def ours(split: dict[str, Any]) -> list[str]:
    task, (rows, answers) = Task("intent", (), {"text": "text"}), zip(*split["labelled"], strict=True)
    rules = RuleList().restore(task, RuleList().train(task, rows, answers))
    return [proposal.value for proposal in rules.propose(task, [row for row, _ in split["fresh"]])]


def theirs(splits: list[dict[str, Any]]) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as directory:
        (file := Path(directory) / "splits.json").write_text(json.dumps(splits))
        return from_peer("rule_list", file)


def percent_right(splits: list[dict[str, Any]], answers: list[list[str]]) -> list[float]:
    return [
        round(100 * mean(one == truth for one, (_, truth) in zip(given, split["fresh"], strict=True)), 1)
        for split, given in zip(splits, answers, strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    figures = {}
    for name, by_seed in data_sets(arguments.gallery, arguments.seeds):
        splits = list(map(split_of, by_seed))
        figures[name] = {
            "vouchline": percent_right(splits, list(map(ours, splits))),
            "solvi": percent_right(splits, theirs(splits)),
        }
    table = [
        [name, *(f"{mean(some):.1f} ({min(some)} to {max(some)})" for some in both.values())]
        for name, both in figures.items()
    ]
    report([["percent right", "Vouchline", "solvi"], *table], figures)
