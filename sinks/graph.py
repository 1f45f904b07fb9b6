"""A catalog's graph, from its manifest: as a tree for the terminal, as Mermaid, and as SVG."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from html import escape
from typing import Any

_FILLS = {
    "field": "#eceff1",
    "question": "#c8e6c9",
    "hard check": "#ffcdd2",
    "constraint": "#ffcdd2",
    "model": "#e1bee7",
}
_OTHER, _RECORDED = "#bbdefb", "#ffe0b2"
_HEIGHT, _ROW, _GAP, _CHARACTER = 40, 56, 64, 7.9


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

    def _columns(self) -> list[list[str]]:
        """Each node stands as far right as its readers allow, and about level with them."""
        readers = {name: [other for other, node in self._nodes.items() if name in node.reads] for name in self._nodes}
        depths: dict[str, int] = {}
        for name in TopologicalSorter(readers).static_order():
            depths[name] = max((depths[reader] + 1 for reader in readers[name]), default=name not in self._questions)
        columns, levels = [], dict[str, float]()
        for depth in range(max(depths.values()) + 1):
            column = [name for name in self._nodes if depths[name] == depth]
            column.sort(key=lambda name: sum(levels[reader] for reader in readers[name]) / (len(readers[name]) or 1))
            levels |= {name: place - len(column) / 2 for place, name in enumerate(column)}
            columns.append(column)
        return columns[::-1]

    def svg(self) -> str:
        columns, boxes, left = self._columns(), dict[str, tuple[float, float, float]](), 16.0
        tallest = max(map(len, columns))
        for column in columns:
            width = 20 + _CHARACTER * max(
                len(text) for name in column for text in (self._nodes[name].label, self._nodes[name].kind)
            )
            top = 16 + (tallest - len(column)) * _ROW / 2
            boxes |= {name: (left, top + place * _ROW, width) for place, name in enumerate(column)}
            left += width + _GAP
        edges, shapes = [], []
        for name, node in self._nodes.items():
            x, y, width = boxes[name]
            for from_x, from_y, from_width in map(boxes.__getitem__, node.reads):
                start, end = (from_x + from_width, from_y + _HEIGHT / 2), y + _HEIGHT / 2
                bend = f"{start[0] + _GAP / 2:.0f},{start[1]:.0f} {x - _GAP / 2:.0f},{end:.0f}"
                edges.append(f'<path d="M{start[0]:.0f},{start[1]:.0f} C{bend} {x:.0f},{end:.0f}"/>')
            shapes.append(
                f'<g transform="translate({x:.0f},{y:.0f})">'
                f'<rect width="{width:.0f}" height="{_HEIGHT}" rx="6" fill="{node.fill}" stroke="#78909c"/>'
                f'<text x="10" y="18" font-size="13">{escape(node.label)}</text>'
                f'<text x="10" y="32" font-size="11" fill="#455a64">{node.kind}</text></g>'
            )
        size = f'width="{left - _GAP + 16:.0f}" height="{tallest * _ROW + 16}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace"><rect {size} fill="#fff"/>'
        return "\n".join([opening, '<g fill="none" stroke="#90a4ae">', *edges, "</g>", *shapes, "</svg>\n"])
