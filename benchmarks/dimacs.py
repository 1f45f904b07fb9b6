"""Each DIMACS graph at its published chromatic number, and with one colour fewer, through an app with its own rules.

A colouring is checked edge by edge. It is wrong to call a graph infeasible at its chromatic number.
"""

import argparse
import csv
from collections import Counter

from pydantic import BaseModel

from benchmarks import DATA, report
from vouchline import App, Solution

RULES = """
{ assign(V, 1..K) } = 1 :- V = 1..N, nodes(N), colours(K).
:- edges(V, W), assign(V, C), assign(W, C). % neighbours differ
"""


class Graph(BaseModel):
    nodes: int
    edges: list[tuple[int, int]]
    colours: int


def edges_of(name: str) -> list[tuple[int, int]]:
    lines = (line.split() for line in (DATA / "dimacs" / f"{name}.col").read_text().splitlines())
    return sorted({tuple(sorted(map(int, line[1:3]))) for line in lines if line[:1] == ["e"]})


def verdict(app: App, graph: Graph, possible: bool) -> str:
    answer = app.decide(graph)["colouring"]
    if answer.value is None:
        return "over the limit" if "over limit" in answer.reasons[-1] else "wrong"
    if answer.value.status == "infeasible":
        return "wrong" if possible else "infeasible"
    colour = dict(answer.value.rows)
    whole = all(1 <= colour.get(node, 0) <= graph.colours for node in range(1, graph.nodes + 1))
    return "solved" if possible and whole and all(colour[a] != colour[b] for a, b in graph.edges) else "wrong"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each instance")
    seconds, app, table = parser.parse_args().seconds, App("dimacs", Graph), []
    app.question("colouring", Solution).solve(rules=RULES, data=list(Graph.model_fields), seconds=seconds)
    for row in csv.DictReader((DATA / "dimacs" / "chromatic.csv").read_text().splitlines()):
        name, least = row["instance"], int(row["chromatic_number"])
        graphs = (Graph(nodes=row["vertices"], edges=edges_of(name), colours=k) for k in (least, least - 1))
        table.append([name, least, *(verdict(app, graph, graph.colours == least) for graph in graphs)])
    counts = {"at": Counter(row[2] for row in table), "below": Counter(row[3] for row in table)}
    wrong = sum(count["wrong"] for count in counts.values())
    report([["graph", "colours", "at", "one below"], *table], counts | {"wrong": wrong, "seconds": seconds})
