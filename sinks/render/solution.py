"""A solver's solution as lines of text or as an HTML page. On the page all its words are escaped."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from vouchline.schemas.solutions import Commentary, Objective, Solution
from vouchline.sinks.render import tables
from vouchline.sinks.render.solution_order import ordered

Table = list[list[str]]
"""Rows of cells. The first row is the header."""

_STYLE = """:root{color-scheme:light dark}body{font:15px system-ui;margin:2em}
table{border-collapse:collapse;margin:1em 0}
td,th{border:1px solid #8886;padding:.3em .7em;text-align:left}line{stroke:#888}text{font-size:12px;fill:CanvasText}
svg{overflow:visible}"""
_MOST_LEVEL = 7  # with more variables than this, the names in a graph are turned
_LETTER = 8  # about the width of one, in pixels
_NO_COMMENTARY = Commentary()


def lines(solution: Solution, said: Commentary = _NO_COMMENTARY) -> Iterator[str]:
    """The solution for a terminal."""
    for block in _blocks(solution, said):
        if isinstance(block, str):
            yield block
        else:
            yield from (f"  {line}" for line in tables.table((), block) if line)


def page(solution: Solution, said: Commentary = _NO_COMMENTARY) -> str:
    """The solution as a whole HTML page, with a drawing if its variables form a graph."""
    body = []
    for block in _blocks(solution, said):
        if isinstance(block, str):
            body.append(f'<p style="white-space:pre-wrap">{escape(block)}</p>')
        else:
            header, *rows = block
            body.append(f"<table>{_html_row('th', header)}{''.join(_html_row('td', row) for row in rows)}</table>")
    body.insert(1, _graph(solution))
    if said.listing:
        body += ["<ol>", *(f"<li><code>{escape(line)}</code>" for line in said.listing.split("\n")), "</ol>"]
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
    columns = dict.fromkeys(map(_text, ordered(column for (_, column), _ in rows)))
    return [["", *columns], *([row, *(cells.get((row, column), "") for column in columns)] for row in row_names)]


def _text(value: Any) -> str:
    return f"({', '.join(map(_text, value))})" if isinstance(value, list) else str(value)


def _blocks(solution: Solution, said: Commentary) -> Iterator[str | Table]:
    """The lines and tables that both the terminal and the page show."""
    yield _headline(solution, said)
    if said.counting:
        yield said.counting
    yield from (f"- {question}" for question in solution.questions)
    if solution.status == "infeasible":
        yield "These cannot all hold:" if solution.core else "Its rules contradict each other."
    for constraint in solution.core:
        name = f"{constraint.words} (line {constraint.line})" if constraint.words else f"line {constraint.line}"
        yield f"- {name} (a rule of the app)" if constraint.trusted else f"- {name}"
        yield from (f"    {line}" for line in constraint.code.splitlines())
        yield from (f"    with {instance}" for instance in constraint.instances)
    for number, rows in enumerate(solution.witnesses or [solution.rows]):
        if solution.witnesses:
            yield "Another:" if number else "One solution:"
        if rows:
            yield table(rows, bool(solution.assignment))


def score(solution: Solution, said: Commentary) -> str:
    """What a solution achieves, such as "a maximum of 12, proved optimal". It is empty if nothing is optimised."""
    if not solution.cost:
        return ""
    objectives = said.objectives or [Objective(0, None, cost) for cost in solution.cost]
    phrases = [_achieved(one, "maximum" if solution.optimal else "value") for one in objectives]
    if len(said.objectives) > 1:
        phrases = [f"{phrase} at priority {one.priority}" for phrase, one in zip(phrases, objectives, strict=True)]
    return f"{', then '.join(phrases)}, {'' if solution.optimal else 'not '}proved optimal"


def _achieved(objective: Objective, best: str) -> str:
    _, gain, cost = objective
    if gain is None:
        return f"a cost of {cost}"
    return f"a {best} of {gain}" if cost is None else f"a net {best} of {gain - cost} ({gain} less a cost of {cost})"


def _headline(solution: Solution, said: Commentary) -> str:
    headline = solution.status.replace("_", " ")
    if solution.cost:
        headline += f", at {score(solution, said)}"
    if solution.message not in ("", said.counting):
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
    radius = max(120, 5 * len(values))
    distinct = list(dict.fromkeys(values.values()))
    angles = {name: 2 * math.pi * number / len(values) for number, name in enumerate(values)}
    at = {name: (round(radius * math.sin(angle)), round(-radius * math.cos(angle))) for name, angle in angles.items()}
    shapes = ['<line x1="{}" y1="{}" x2="{}" y2="{}"/>'.format(*at[one], *at[other]) for one, other in edges]
    for name, (x, y) in at.items():
        fill = f"hsl({360 * distinct.index(values[name]) // len(distinct)} 70% 75%)"
        title = escape(f"{name}: {values[name]}")
        shapes.append(f'<circle cx="{x}" cy="{y}" r="12" fill="{fill}"><title>{title}</title></circle>')
        # A name points away from the centre, so it meets no other however long it is.
        side, anchor = (-1, "end") if x < 0 else (1, "start")
        turn = round(math.degrees(angles[name]) - 90 - 180 * (x < 0)) if len(values) > _MOST_LEVEL else 0
        place = f'transform="translate({x} {y}) rotate({turn})" x="{17 * side}" y="4" text-anchor="{anchor}"'
        shapes.append(f"<text {place}>{escape(name)}</text>")
    wide = radius + 20 + _LETTER * max(map(len, values))
    high = wide if len(values) > _MOST_LEVEL else radius + 20
    return f'<svg viewBox="{-wide} {-high} {2 * wide} {2 * high}" width="{2 * wide}">{"".join(shapes)}</svg>'
