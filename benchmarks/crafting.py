"""Two visits to each of 20 crafting worlds. The second keeps the rules and the knowledge, starts at another place,
and has one material in hand, drawn at random. It may take a fifth of the slow decisions of the first."""

import argparse
from collections import Counter

from benchmarks import report
from vouchline.agent import Agent
from vouchline.examples.crafting import GOAL, World


def visits(seed: int) -> list[Counter[str]]:
    app = Agent("crafting")
    episodes = [app.run(World(seed, visit), GOAL) for visit in (0, 1)]
    first = [outcome.before for outcome in episodes[0].outcomes]
    return [
        Counter(
            reached=int(episode.status == "reached"),
            steps=len(episode.decisions),
            slow=episode.slow,
            refused=episode.count("refused"),
            harmed=episode.count("harmed"),
            unseen=sum(outcome.before not in first for outcome in episode.outcomes),
            replayed=sum(app.replay(decision.trace).status == "ok" for decision in episode.decisions),
        )
        for episode in episodes
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    runs = [visits(seed) for seed in range(parser.parse_args().seeds)]
    first, second = ({name: sum(run[visit][name] for run in runs) for name in runs[0][0]} for visit in (0, 1))
    ratios = [again["slow"] / once["slow"] for once, again in runs]
    whole = all(one["reached"] == len(runs) and one["replayed"] == one["steps"] for one in (first, second))
    figures = {"seeds": len(runs), "first": first, "second": second, "ratio": round(second["slow"] / first["slow"], 3)}
    figures |= {"worst_ratio": round(max(ratios), 3), "seeds_within_a_fifth": sum(ratio <= 0.2 for ratio in ratios)}
    table = [["visit", *first], ["first", *first.values()], ["second", *second.values()]]
    report(table, figures | {"met": whole and 5 * second["slow"] <= first["slow"]})


if __name__ == "__main__":
    main()
