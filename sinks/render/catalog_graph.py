"""A catalog's graph, from its manifest: as a tree for the terminal, as Mermaid, and as SVG."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import Any

_FILLS = {
    "field": "#eceff1",
    "question": "#c8e6c9",
    "hard check": "#ffcdd2",
    "constraint": "#ffcdd2",
    "model": "#e1bee7",
}
_OTHER, _RECORDED = "#bbdefb", "#ffe0b2"
_HEIGHT, _ROW, _LANE, _GAP, _MARGIN, _CHARACTER = 40, 56, 18, 72, 16, 7.9
_SWEEPS = 4
_ARROW = (
    '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7">'
    '<path d="M0,0 8,4 0,8z" fill="#78909c"/></marker>'
)

_Place = tuple[str, int]
"""A node and a column, counted from the right. In a column not its own, the lane that its edges pass through."""


@dataclass(frozen=True)
class _Node:
    label: str
    kind: str
    reads: list[str]

    @property
    def fill(self) -> str:
        return _RECORDED if self.kind.startswith(("recorded", "history")) else _FILLS.get(self.kind, _OTHER)


class Graph:
    def __init__(self, manifest: dict[str, Any], judges: dict[str, list[str]], fallbacks: dict[str, list[str]]) -> None:
        """`judges` are the parts that each question's answer comes from directly."""
        nodes = {name: _Node(name, "field", []) for name in manifest["fields"]}
        known = nodes.keys() | manifest["parts"].keys()
        for name, part in manifest["parts"].items():
            reads = [read for read in part["reads"] if read in known]
            nodes[name] = _Node(part["function"], part["kind"], [*reads, *fallbacks.get(name, ())])
        self._questions = [f"{question}?" for question in judges]
        nodes |= {f"{question}?": _Node(question, "question", parts) for question, parts in judges.items()}
        read = {name for node in nodes.values() for name in node.reads}
        self._nodes = {name: node for name, node in nodes.items() if node.kind != "field" or name in read}

    def tree(self) -> Iterator[str]:
        shown: set[str] = set()

        def branch(name: str, own: str, below: str) -> Iterator[str]:
            node = self._nodes[name]
            fields = [read for read in node.reads if self._nodes[read].kind == "field"]
            parts = [read for read in node.reads if read not in fields]
            again = " (as above)" * bool(parts and name in shown)
            yield f"{own}{node.label} [{node.kind}]" + f" ← {', '.join(fields)}" * bool(fields) + again
            for part in () if name in shown else parts:
                joint, line = ("└─ ", "   ") if part == parts[-1] else ("├─ ", "│  ")
                yield from branch(part, below + joint, below + line)
            shown.add(name)

        return (line for question in self._questions for line in branch(question, "", ""))

    def mermaid(self) -> str:
        ids, lines = {name: f"n{number}" for number, name in enumerate(self._nodes)}, ["flowchart LR"]
        for name, node in self._nodes.items():
            label = "".join(char if char.isalnum() or char in " _." else f"#{ord(char)};" for char in node.label)
            lines += [f'  {ids[name]}["{label}<br>{node.kind}"]', f"  style {ids[name]} fill:{node.fill},color:#000"]
            lines += [f"  {ids[read]} --> {ids[name]}" for read in node.reads]
        return "\n".join(lines) + "\n"

    def _depths(self) -> dict[str, int]:
        """Each node stands as far right as its readers allow."""
        readers = {name: [other for other, node in self._nodes.items() if name in node.reads] for name in self._nodes}
        depths: dict[str, int] = {}
        for name in TopologicalSorter(readers).static_order():
            depths[name] = max((depths[one] + 1 for one in readers[name]), default=int(name not in self._questions))
        return depths

    def svg(self) -> str:
        depths = self._depths()
        boxes = {(name, depths[name]): node for name, node in self._nodes.items()}
        links = [
            link
            for (name, depth), node in boxes.items()
            for read in node.reads
            for link in pairwise([*((read, at) for at in range(depths[read], depth, -1)), (name, depth)])
        ]
        links = list(dict.fromkeys(links))
        levels = _levels({place: _LANE for link in links for place in link} | dict.fromkeys(boxes, _ROW), links)
        lefts, rights, left = dict[int, int](), dict[int, int](), _MARGIN
        for depth in range(max(depths.values()), -1, -1):
            texts = (text for (_, at), node in boxes.items() if at == depth for text in (node.label, node.kind))
            lefts[depth], rights[depth] = left, left + 20 + round(_CHARACTER * max(map(len, texts)))
            left = rights[depth] + _GAP
        middle = _MARGIN + _HEIGHT // 2 - min(levels.values())
        edges = []
        for start, end in links:
            x, y, to = rights[start[1]], middle + levels[start], middle + levels[end]
            curve = f"M{x},{y} C{x + _GAP // 2},{y} {x + _GAP // 2 - 8},{to} {x + _GAP - 8},{to}"
            ending = 'h8" marker-end="url(#arrow)' if end in boxes else f"H{rights[end[1]]}"
            edges.append(f'<path d="{curve} {ending}"/>')
        shapes = [
            f'<g transform="translate({lefts[at]},{middle + levels[name, at] - _HEIGHT // 2})">'
            f'<rect width="{rights[at] - lefts[at]}" height="{_HEIGHT}" rx="6" fill="{node.fill}" stroke="#78909c"/>'
            f'<text x="10" y="18" font-size="13">{escape(node.label)}</text>'
            f'<text x="10" y="32" font-size="11" fill="#455a64">{node.kind}</text></g>'
            for (name, at), node in boxes.items()
        ]
        size = f'width="{rights[0] + _MARGIN}" height="{middle + max(levels.values()) + _HEIGHT // 2 + _MARGIN}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace"><rect {size} fill="#fff"/>'
        return "\n".join([opening, _ARROW, '<g fill="none" stroke="#78909c">', *edges, "</g>", *shapes, "</svg>\n"])


def _levels(heights: dict[_Place, int], links: list[tuple[_Place, _Place]]) -> dict[_Place, int]:
    """Sweeps to and fro, putting each column in the order of its neighbours in the one before, for few crossings."""
    depths, levels = sorted({depth for _, depth in heights}), dict.fromkeys(heights, 0)
    for sweep in range(2 * _SWEEPS + 1):
        toward = [link[::-1] if sweep % 2 else link for link in links]
        for depth in depths[::-1] if sweep % 2 else depths:
            column = [place for place in heights if place[1] == depth]
            pulls = {p: fmean([levels[other] for one, other in toward if one == p] or [levels[p]]) for p in column}
            top = -sum(map(heights.__getitem__, column)) // 2
            for place in sorted(column, key=lambda place: (pulls[place], levels[place])):
                levels[place], top = top + heights[place] // 2, top + heights[place]
    return levels
