"""What a report says, as sections that the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from vouchline.processors.audit.explain import Explanation
from vouchline.processors.windows.summaries import MISSING
from vouchline.schemas.values import iso
from vouchline.sinks.prometheus.families import PROMISE_STATES
from vouchline.sinks.render import terminal
from vouchline.sinks.render.quotes import Stretch, highlighted
from vouchline.sinks.render.terminal import as_json, duration
from vouchline.sinks.report import charts
from vouchline.sinks.report.queries import Figures

_MOVED = {"question": "inputs of", "answers": "answers to", "field": "field"}
_NONE = "-"


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    """A name that starts with > heads a column of numbers."""
    rows: Sequence[Sequence[str]]
    note: str = ""
    """Shown under the rows."""
    empty: str = "None."
    charts: Sequence[str] = ()
    """As HTML."""
    narrow: bool = False
    marked: Sequence[Stretch] = ()
    """A text, shown on the page alone."""

    def lines(self) -> Iterator[str]:
        body = [*terminal.table(self.header, self.rows), self.note] if self.rows else [self.empty]
        yield from (self.title, *(f"  {line}" for line in body if line))


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    sections: Sequence[Section]
    headlines: dict[str, str] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        yield from (self.title, self.subtitle)
        yield from filter(None, ["; ".join(f"{name}: {value}" for name, value in self.headlines.items())])
        for section in self.sections:
            yield from ("", *section.lines())


def of_period(found: Figures) -> Report:
    span = f"Decided from {_when(found['first'])} to {_when(found['last'])} UTC" if found["cases"] else "No decision"
    answers, people = (sum(row[name] for row in found["who"]) for name in ("cases", "person"))
    headlines = {"cases": _n(found["cases"]), "answered alone": _share(1 - people / answers if answers else None)}
    if states := {row["state"] for row in found["promises"]}:
        headlines["promise"] = max(states, key=PROMISE_STATES.index)
    headlines |= {"drift alarms": _n(len(found["drift"])), "median time": duration(found["time"][0]["median"])}
    return Report(found["app"], span, [*_standing(found), *_workload(found)], headlines)


def _standing(found: Figures) -> Iterator[Section]:
    yield Section(
        "The promise",
        ["question", "promise", "state", ">labelled error", ">95% bound", ">labels", ">answered alone"],
        [
            [charts.named(r), f"{r['kind']} {100 * r['promised']:g}%", r["state"], _share(r["error"]),
             _share(r["bound"]), _n(r["labels"]), _share(r["coverage"])]
            for r in found["promises"]
        ],
        "As of the period's last calibration record. Labels on escalated cases never count towards the error.",
        "No calibration record in this period.",
        list(charts.promises(found)),
    )  # fmt: skip
    yield Section(
        "Who answered",
        ["question", *(f">{name}" for name in charts.WHO.values()), ">ruled since"],
        [
            [r["question"], *(f"{r[who]:,} ({r[who] / r['cases']:.0%})" for who in charts.WHO), _n(r["ruled"])]
            for r in found["who"]
        ],
        charts=list(charts.answerers(found)),
    )
    yield Section(
        "Drift",
        ["raised", "in", "what moved", ">before", ">after", ">cases"],
        [
            [_when(r["raised_at"]), f"{_MOVED.get(r['kind'], r['kind'])} {r['name']}",
             "abstentions" if (r["kind"], r["what"]) == ("answers", MISSING) else r["what"],
             _share(r["share_before"]), _share(r["share_after"]), _n(r["cases"])]
            for r in found["drift"]
        ],
        empty="No alarm.",
    )  # fmt: skip


def _workload(found: Figures) -> Iterator[Section]:
    def section(title: str, name: str, columns: dict[str, tuple[str, Any]], **more: Any) -> Section:
        rows = [[show(row[column]) for column, show in columns.values()] for row in found[name]]
        return Section(title, list(columns), rows, narrow=True, **more)

    question = {"question": ("question", str)}
    answers = {"answer": ("value", str), ">cases": ("cases", _n), ">share": ("share", _share)}
    yield section("Commonest answers", "answers", question | answers)
    fired = {"safeguard": ("kind", str), "which": ("name", str), ">times": ("count", _n)}
    yield section("Safeguards fired", "safeguards", fired)
    spans = {f">{name}": (name, duration) for name in ("median", "p95", "longest")}
    late = f"Cases that came after their window had closed: {found['late']:,}."
    yield section("Time", "time", {"from": ("what", str), ">count": ("count", _n)} | spans, note=late)
    spent = {">calls": ("calls", _n), ">tokens": ("tokens", _n), ">cost": ("cost", lambda cost: f"{cost or 0:,.4f}")}
    yield section("Cost of the slow path", "cost", question | spent, empty="It was not asked.")
    labels = {">labels": ("labels", _n), ">fair evidence": ("fair", _n), ">of that, wrong": ("wrong", _n)}
    yield section("Labels on these cases", "labels", question | labels)
    if found["unreadable"]:
        yield Section("Unreadable records", [], [], empty=f"{found['unreadable']:,}; see the table unreadable.")


def of_case(story: Explanation, labels: list[dict[str, Any]]) -> Report:
    answers = [
        [str(revision), question, _NONE if a.value is None else as_json(a.value), a.status, a.by or _NONE, reason]
        if not place else [*[""] * 5, reason]
        for revision, given in enumerate(story.revisions)
        for question, a in given.items()
        for place, reason in enumerate(a.reasons or [""])
    ]  # fmt: skip
    facts = [
        [name, (part.failure or as_json(part.value)) if part.ran else "skipped", part.kind, part.why]
        for name, part in story.parts.items()
    ]
    said = [
        [_when(r["labelled_at"]), r["question"], r["kind"], r["value"] or _NONE, r["labelled_by"] or _NONE]
        for r in labels
    ]
    models = [[line] for name, heard in story.models.items() for line in terminal.heard(name, heard)]
    sections = [
        Section("Answers", ["revision", "question", "answer", "status", "by", "reasons"], answers, empty="None yet."),
        *(
            Section(f"Quotes of {source}", ["for", ">from", ">to", "quote"], _quotes(story, source), marked=stretches)
            for source, stretches in highlighted(story).items()
        ),
        Section("Rests on", [], [[line] for item in story.grounds.items() for line in terminal.rests_on(*item)]),
        Section("Safeguards", [], [[f"{q}: {what}"] for q, on in story.grounds.items() for what in on.safeguards]),
        Section("Event", ["field", "value"], [[name, as_json(value)] for name, value in story.event.items()]),
        Section("Facts", ["part", "result", "kind", "why"], facts),
        Section("Models", [], models, empty="None was asked."),
        Section("Labels", ["at", "question", "kind", "value", "by"], said),
        Section("Chain", ["stage", "at", "hash"], [[stage, iso(at), digest] for stage, at, digest in story.links]),
    ]
    latest = story.revisions[-1] if story.revisions else {}
    headlines = {name: "for a person" if a.status == "abstain" else as_json(a.value) for name, a in latest.items()}
    return Report(f"Event {story.id}", f"Case {story.case}, catalog {story.version[:12]}", sections, headlines)


def _quotes(story: Explanation, source: str) -> list[list[str]]:
    cited = ((name, quote) for given in story.revisions for name, answer in given.items() for quote in answer.evidence)
    rows = (
        (name, str(quote.start), str(quote.end), as_json(quote.text)) for name, quote in cited if quote.of == source
    )
    return [list(row) for row in dict.fromkeys(rows)]


def _n(count: int | None) -> str:
    return f"{count or 0:,}"


def _share(share: float | None) -> str:
    return _NONE if share is None else f"{share:.1%}"


def _when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else _NONE
