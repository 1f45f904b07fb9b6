"""A zero-shot cross-encoder with and without `Debiased`, on five topics of HWU64's training rows.

The correction is learned on 150 rows without their labels, and scored on 150 others, in each of 20 draws.
"""

import random
from argparse import ArgumentParser
from statistics import mean

import numpy as np

from benchmarks import intents, report
from vouchline.deciders import CrossEncoder, Debiased, Decider, Task

TOPICS = ("alarm", "calendar", "email", "news", "weather")
ROWS, DRAWS = 150, 20
MIXES = {
    "equal": dict.fromkeys(TOPICS, 0.2),
    **{f"60% {one}": dict.fromkeys(TOPICS, 0.1) | {one: 0.6} for one in TOPICS},
}


def draw(
    texts: dict[str, list[str]], shares: dict[str, float], chance: random.Random
) -> tuple[list[dict[str, str]], list[str]]:
    topics = chance.choices(list(shares), list(shares.values()), k=ROWS)
    return [{"text": chance.choice(texts[topic])} for topic in topics], topics


def accuracies(
    model: CrossEncoder, task: Task, texts: dict[str, list[str]], shares: dict[str, float], seed: int
) -> list[float]:
    """As it is; with each option's mean log score taken out; debiased for equal shares, and for the true ones."""
    chance = random.Random(seed)
    shuffled = {topic: chance.sample(some, len(some)) for topic, some in texts.items()}
    unlabelled, _ = draw({topic: some[::2] for topic, some in shuffled.items()}, shares, chance)
    rows, topics = draw({topic: some[1::2] for topic, some in shuffled.items()}, shares, chance)

    def answers(decider: Decider) -> list[str]:
        return [proposal.value for proposal in decider.propose(task, rows)]

    seen, asked = (
        np.log([list(one.scores.values()) for one in model.propose(task, some)]) for some in (unlabelled, rows)
    )
    given = [answers(model), [TOPICS[at] for at in (asked - seen.mean(0)).argmax(1)]]
    for debiased in (Debiased(model, "equal"), Debiased(model, shares)):
        given.append(answers(debiased.restore(task, debiased.train(task, unlabelled, []))))
    return [mean(map(str.__eq__, some, topics)) for some in given]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cross-encoder/nli-MiniLM2-L6-H768", help="a hub name or an ONNX folder")
    cross_encoder = CrossEncoder(parser.parse_args().model)
    train = intents.read("hwu64", "train")
    by_topic = {one: [row["text"] for row in train if row["intent"].startswith(one)] for one in TOPICS}
    pools = {topic: random.Random(0).sample(some, 100) for topic, some in by_topic.items()}
    question = Task("topic", TOPICS, {"text": "text"}, memo={})  # so each pair is scored once
    methods = ["as it is", "mean taken out", "equal shares", "true shares"]
    figures, table = {}, [["% right", *methods]]
    for title, mix in MIXES.items():
        found = np.mean([accuracies(cross_encoder, question, pools, mix, seed) for seed in range(DRAWS)], 0)
        figures[title] = dict(zip(methods, found.round(4).tolist(), strict=True))
        table.append([title, *(f"{100 * one:.1f}" for one in found)])
    report(table, figures)
