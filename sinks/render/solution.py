"""A solver's solution as lines of text or as an HTML page. On the page all its words are escaped."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from vouchline.schemas.solutions import Solution
from vouchline.sinks.render import tables

Table = list[list[str]]
"""Rows of cells. The first row is the header."""

_STYLE = """body{font:15px system-ui;margin:2em;color-scheme:light dark}table{border-collapse:collapse;margin:1em 0}
td,th{border:1px solid #8886;padding:.3em .7em;text-align:left}line{stroke:#888}text{font-size:12px;fill:#000}"""


def lines(solution: Solution) -> Iterator[str]:
    """The solution for a terminal."""
    for block in _blocks(solution):
        if isinstance(block, str):
            yield block
        else:
            yield from (f"  {line}" for line in tables.table((), block) if line)


def page(solution: Solution) -> str:
    """The solution as a whole HTML page, with a drawing if its variables form a graph."""
    body = []
    for block in _blocks(solution):
        if isinstance(block, str):
            body.append(f'<p style="white-space:pre-wrap">{escape(block)}</p>')
        else:
            header, *rows = block
            body.append(f"<table>{_html_row('th', header)}{''.join(_html_row('td', row) for row in rows)}</table>")
    body.insert(1, _graph(solution))
    return f'<!doctype html><meta charset="utf-8"><title>Solution</title><style>{_STYLE}</style>{"".join(body)}'


def table(rows: Sequence[Sequence[Any]], assigns: bool) -> Table:
    """A solution's rows as a table. `assigns` says that each row is a variable and its value.

    If every variable is a pair, such as a day and a shift, the table is a schedule: the first of the pair chooses
    the row, and the second the column.
    """
    if assigns and all(isinstance(variable, list) and len(variable) == 2 for variable, _ in rows):
        return _schedule(rows)
    header = ["variable", "value"] if assigns else [""] * len(rows[0])
    return [header, *([_text(cell) for cell in row] for row in rows)]


def _schedule(rows: Sequence[Sequence[Any]]) -> Table:
    cells = {(_text(row), _text(column)): _text(value) for (row, column), value in rows}
    row_names = dict.fromkeys(row for row, _ in cells)
    columns = dict.fromkeys(column for _, column in cells)
    return [["", *columns], *([row, *(cells.get((row, column), "") for column in columns)] for row in row_names)]


def _text(value: Any) -> str:
    return f"({', '.join(map(_text, value))})" if isinstance(value, list) else str(value)


def _blocks(solution: Solution) -> Iterator[str | Table]:
    """The lines and tables that both the terminal and the page show."""
    yield _headline(solution)
    yield from (f"- {question}" for question in solution.questions)
    if solution.status == "infeasible":
        yield "These cannot all hold:" if solution.core else "Its rules contradict each other."
    for constraint in solution.core:
        name = constraint.words or f"line {constraint.line}"
        yield f"- {name} (a rule of the app)" if constraint.trusted else f"- {name}"
        yield from (f"    {line}" for line in constraint.code.splitlines())
        yield from (f"    with {instance}" for instance in constraint.instances)
    for number, rows in enumerate(solution.witnesses or [solution.rows]):
        if solution.witnesses:
            yield "Another:" if number else "One solution:"
        if rows:
            yield table(rows, bool(solution.assignment))


def _headline(solution: Solution) -> str:
    headline = solution.status.replace("_", " ")
    if solution.cost:
        headline += f", at a cost of {', '.join(map(str, solution.cost))}"
    if solution.optimal is not None:
        headline += ", proved optimal" if solution.optimal else ", not proved optimal"
    if solution.message:
        headline += f": {solution.message}"
    return headline


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}" for cell in cells)


def _graph(solution: Solution) -> str:
    """SVG of the variables on a circle, in one colour for each value. It is empty if they have no edges."""
    values = {name: _text(value) for name, value in solution.assignment.items()}
    edges = [edge for edge in solution.edges if set(edge) <= values.keys()]
    if not edges:
        return ""
    radius = max(120, 7 * len(values))
    distinct = list(dict.fromkeys(values.values()))
    angles = {name: 2 * math.pi * number / len(values) for number, name in enumerate(values)}
    at = {name: (round(radius * math.sin(angle)), round(-radius * math.cos(angle))) for name, angle in angles.items()}
    shapes = ['<line x1="{}" y1="{}" x2="{}" y2="{}"/>'.format(*at[one], *at[other]) for one, other in edges]
    for name, (x, y) in at.items():
        fill = f"hsl({360 * distinct.index(values[name]) // len(distinct)} 70% 75%)"
        title = escape(f"{name}: {values[name]}")
        shapes.append(f'<circle cx="{x}" cy="{y}" r="18" fill="{fill}"><title>{title}</title></circle>')
        shapes.append(f'<text x="{x}" y="{y + 4}" text-anchor="middle">{escape(name[:6])}</text>')
    half = radius + 25
    return f'<svg viewBox="{-half} {-half} {2 * half} {2 * half}" width="{min(2 * half, 800)}">{"".join(shapes)}</svg>'
