"""A report as one HTML page that runs no script and loads nothing."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from vouchline.sinks.report.charts import text
from vouchline.sinks.report.sections import Report, Section

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · Vouchline</title>
<style>{style}</style>
{body}
</html>
"""


def page(reports: Sequence[Report]) -> str:
    style = (files(__package__) / "page.css").read_text()
    return _PAGE.format(title=text(reports[0].title), style=style, body="\n".join(map(_report, reports)))


def _report(report: Report) -> str:
    tiles = "".join(
        f'<div><dt>{text(name)}</dt><dd data-value="{text(value)}">{text(value)}</dd></div>'
        for name, value in report.headlines.items()
    )
    heading = f"<header><small>Vouchline report</small><h1>{text(report.title)}</h1><p>{text(report.subtitle)}</p>"
    sections = "\n".join("".join(_section(section)) for section in report.sections)
    return f"<main>{heading}<dl>{tiles}</dl></header>\n{sections}</main>"


def _section(section: Section) -> Iterator[str]:
    yield f'<section class="{"narrow" * section.narrow}"><h2>{text(section.title)}</h2>'
    yield from section.charts
    if section.marked:
        marked = (
            f'<mark title="{text(", ".join(by))}">{escape(said)}</mark>' if by else escape(said)
            for said, by in section.marked
        )
        yield f"<pre>{''.join(marked)}</pre>"
    if section.rows:
        numbers = {place for place, name in enumerate(section.header) if name.startswith(">")}
        yield "<table>" + _row("th", [name.removeprefix(">") for name in section.header], numbers)
        yield from (_row("td", row, numbers) for row in section.rows)
        yield "</table>"
    if note := section.note if section.rows else section.empty:
        yield f"<p>{text(note)}</p>"
    yield "</section>"


def _row(tag: str, cells: Sequence[str], numbers: set[int]) -> str:
    row = "".join(f"<{tag}{' class=n' * (place in numbers)}>{text(cell)}</{tag}>" for place, cell in enumerate(cells))
    return row and f"<tr>{row}</tr>"
