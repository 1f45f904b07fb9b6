"""A solution as a table, a schedule or a graph. Every word in it is escaped: a model chooses no markup."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from vouchline.schemas.solutions import Solution
from vouchline.sinks.render import terminal

Table = list[list[str]]

_STYLE = """body{font:15px system-ui;margin:2em;color-scheme:light dark}table{border-collapse:collapse;margin:1em 0}
td,th{border:1px solid #8886;padding:.3em .7em;text-align:left}line{stroke:#888}text{font-size:12px;fill:#000}"""


def _text(value: Any) -> str:
    return f"({', '.join(map(_text, value))})" if isinstance(value, list) else str(value)


def table(rows: Sequence[Sequence[Any]], assigns: bool) -> Table:
    """Its first row is the header. Where each variable is a pair, it is a schedule: one a row, the other a column."""
    if not (assigns and all(isinstance(variable, list) and len(variable) == 2 for variable, _ in rows)):
        return [["variable", "value"] if assigns else [""] * len(rows[0]), *(list(map(_text, row)) for row in rows)]
    cells = {(_text(row), _text(column)): _text(value) for (row, column), value in rows}
    across, down = dict.fromkeys(column for _, column in cells), dict.fromkeys(row for row, _ in cells)
    return [["", *across], *([row, *(cells.get((row, column), "") for column in across)] for row in down)]


def _parts(solution: Solution) -> Iterator[str | Table]:
    cost = f", at a cost of {', '.join(map(str, solution.cost))}" * bool(solution.cost)
    proof = {None: "", True: ", proved optimal", False: ", not proved optimal"}[solution.optimal]
    yield solution.status.replace("_", " ") + cost + proof + f": {solution.message}" * bool(solution.message)
    yield from (f"- {question}" for question in solution.questions)
    if solution.status == "infeasible":
        yield "These cannot all hold:" if solution.core else "Its rules contradict each other."
    for one in solution.core:
        yield f"- {one.words or f'line {one.line}'}{' (a rule of the app)' * one.trusted}"
        yield from (f"    {line}" for line in [*one.code.splitlines(), *(f"with {each}" for each in one.instances)])
    for number, rows in enumerate(solution.witnesses or [solution.rows]):
        if solution.witnesses:
            yield "Another:" if number else "One solution:"
        if rows:
            yield table(rows, bool(solution.assignment))


def lines(solution: Solution) -> Iterator[str]:
    for part in _parts(solution):
        if isinstance(part, str):
            yield part
        else:
            yield from (f"  {line}" for line in terminal.table((), part) if line)


def page(solution: Solution) -> str:
    body = []
    for part in _parts(solution):
        if isinstance(part, str):
            body.append(f'<p style="white-space:pre-wrap">{escape(part)}</p>')
        else:
            rows = ("".join(f"<{'td' if n else 'th'}>{escape(cell)}" for cell in row) for n, row in enumerate(part))
            body.append(f"<table>{''.join(f'<tr>{row}' for row in rows)}</table>")
    body.insert(1, _graph(solution))
    return f'<!doctype html><meta charset="utf-8"><title>Solution</title><style>{_STYLE}</style>{"".join(body)}'


def _graph(solution: Solution) -> str:
    """The variables on a circle, in a colour for each value."""
    values = {name: _text(value) for name, value in solution.assignment.items()}
    edges = [edge for edge in solution.edges if set(edge) <= values.keys()]
    if not edges:
        return ""
    radius, hues = max(120, 7 * len(values)), list(dict.fromkeys(values.values()))
    turns = {name: 2 * math.pi * number / len(values) for number, name in enumerate(values)}
    at = {name: (round(radius * math.sin(turn)), round(-radius * math.cos(turn))) for name, turn in turns.items()}
    marks = ['<line x1="{}" y1="{}" x2="{}" y2="{}"/>'.format(*at[one], *at[other]) for one, other in edges]
    for name, (x, y) in at.items():
        fill, title = f"hsl({360 * hues.index(values[name]) // len(hues)} 70% 75%)", escape(f"{name}: {values[name]}")
        marks.append(f'<circle cx="{x}" cy="{y}" r="18" fill="{fill}"><title>{title}</title></circle>')
        marks.append(f'<text x="{x}" y="{y + 4}" text-anchor="middle">{escape(name[:6])}</text>')
    half = radius + 25
    return f'<svg viewBox="{-half} {-half} {2 * half} {2 * half}" width="{min(2 * half, 800)}">{"".join(marks)}</svg>'
