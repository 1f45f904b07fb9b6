"""A period's plots, as inline SVG over one time axis. Their colours are the page's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from html import escape
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from vouchline.sinks.prometheus.families import PROMISE_STATES
from vouchline.sinks.render.terminal import duration, printable
from vouchline.sinks.report.queries import Figures

WHO = {"s1": "System 1", "s2": "slow path", "forced": "hard check", "person": "for a person"}

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 930, 14, 164


def text(words: object) -> str:
    """A user's words as HTML."""
    return escape(printable(str(words)))


def named(promise: Mapping[str, Any]) -> str:
    return f"{promise['question']}, {promise['per']}" if promise["per"] else str(promise["question"])


class _Frame:
    """Axes, with the drift alarms marked."""

    def __init__(self, found: Figures, highest: float) -> None:
        bars, self._alarms = [row["starts_at"] for row in found["who_over_time"]], found["drift"]
        times = [*bars, *(at + timedelta(seconds=found["step_seconds"]) for at in bars)]
        times += [row["published_at"] for row in found["promises_over_time"]] + [a["raised_at"] for a in self._alarms]
        self._start: datetime = min(times)
        self._span: timedelta = max(max(times) - self._start, timedelta(seconds=4))
        unit = 10.0 ** math.floor(math.log10(highest / 4))
        self._top = 4 * unit * next(size for size in (1, 2, 3, 5, 10) if 4 * unit * size >= highest * 0.999)

    def x(self, at: datetime) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * ((at - self._start) / self._span), 1)

    def y(self, value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min(value / self._top, 1.2), 1)  # the rest is out of sight

    def figure(self, title: str, legend: Mapping[str, str], marks: Iterable[str], percent: bool = False) -> str:
        axes, clock = [], "%H:%M:%S" if self._span < timedelta(hours=12) else "%d %b %H:%M"
        for tick, anchor in enumerate(("start", "middle", "middle", "middle", "end")):
            value, at = self._top * tick / 4, self._start + self._span * tick / 4
            y, label = self.y(value), f"{100 * value:g}%" if percent else f"{value:,.0f}"
            axes.append(f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>')
            axes.append(f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{label}</text>')
            axes.append(f'<text x="{self.x(at)}" y="{_BOTTOM + 28}" text-anchor="{anchor}">{at:{clock}}</text>')
        alarms = [
            f'<path class="drift" d="M{self.x(a["raised_at"])} {_BOTTOM}V{_TOP - 4}l-4 -7h8l-4 7">'
            f"<title>{text(a['name'])}: {text(a['what'])}</title></path>"
            for a in self._alarms
        ]
        legend = {**legend, **({"drift": "drift alarm"} if alarms else {})}
        keys = "".join(f'<span><i class="{kind}"></i>{name}</span>' for kind, name in legend.items())
        drawn = "".join([*axes, *marks, *alarms])
        svg = f'<svg viewBox="0 0 936 198" role="img" aria-label="{text(title)}">{drawn}</svg>'
        return f"<figure><figcaption><b>{text(title)}</b>{keys}</figcaption>{svg}</figure>"


def answerers(found: Figures) -> Iterator[str]:
    step = timedelta(seconds=found["step_seconds"])
    for question, group in groupby(found["who_over_time"], itemgetter("question")):
        rows = [row for row in group if row["starts_at"] and row["who"] in WHO]
        totals, stacked, bars = Counter[datetime](), Counter[datetime](), []
        for row in rows:
            totals[row["starts_at"]] += row["cases"]
        frame = _Frame(found, max([4, *totals.values()]))
        for row in sorted(rows, key=lambda row: list(WHO).index(row["who"])):
            at, low = row["starts_at"], frame.y(stacked[row["starts_at"]])
            stacked[at] += row["cases"]
            outline = f"M{frame.x(at) + 1} {low}V{frame.y(stacked[at])}H{frame.x(at + step) - 1}V{low}z"
            bars.append(f'<path class="{row["who"]}" d="{outline}"><title>{row["cases"]:,}</title></path>')
        legend = {who: name for who, name in WHO.items() if any(row["who"] == who for row in rows)}
        yield frame.figure(f"{question}: cases per {duration(step.total_seconds()).replace('.0', '')}", legend, bars)


def promises(found: Figures) -> Iterator[str]:
    for name, group in groupby(found["promises_over_time"], named):
        rows = list(group)
        # The bound starts near 100%, and must not flatten the rest.
        highest = max(4 * rows[-1]["promised"], 1.2 * (rows[-1]["bound"] or 0), *(r["error"] or 0 for r in rows))
        frame, marks = _Frame(found, min(highest, 1)), []
        for row, then in pairwise([*rows, None]):
            assert row
            start, end = frame.x(row["published_at"]), frame.x(then["published_at"]) if then else _RIGHT
            marks.append(f'<path class="{_state(row["state"])}" d="M{start} {_BOTTOM + 5}H{end}v6H{start}z"/>')
        for line in ("bound", "promised", "error"):
            steps = [(frame.x(row["published_at"]), frame.y(row[line])) for row in rows if row[line] is not None]
            if steps:
                path = "M{} {}".format(*steps[0]) + "".join(f"H{x}V{y}" for x, y in steps[1:]) + f"H{_RIGHT}"
                area = f'<path class="under" d="{path}V{_BOTTOM}H{steps[0][0]}z"/>' * (line == "bound")
                marks.append(f'{area}<path class="line {line}" d="{path}"/>')
        legend = {"error": "labelled error", "bound": "95% bound", "promised": "promise"}
        legend |= {_state(state): state for state in PROMISE_STATES if any(row["state"] == state for row in rows)}
        yield frame.figure(name, legend, marks, percent=True)


def _state(state: str) -> str:
    return state.replace(" ", "-") if state in PROMISE_STATES else ""
