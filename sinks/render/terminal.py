"""Decisions, explanations and tables as text for a person."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vouchline.processors.audit.explain import Explanation, Provenance
from vouchline.processors.audit.provenance import Grounds
from vouchline.schemas.records import Answer
from vouchline.schemas.values import clip, iso, plain


def printable(line: str) -> str:
    """An event's text must neither steer the terminal nor forge a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The header may be empty. A name in it that starts with > heads a column of numbers."""
    lines = [[printable(str(cell)) for cell in row] for row in [[n.removeprefix(">") for n in header], *rows] if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if name.startswith(">") else str.ljust for name in header or [""] * len(widths)]
    for line in lines:
        yield "   ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def duration(span: float | None) -> str:
    if span is None:
        return "-"
    size, unit = next(((s, u) for s, u in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")) if span >= s), (0, ""))
    return f"{span / size:,.1f} {unit}" if size else f"{1000 * span:.0f} ms"


def answers(given: Mapping[str, Answer]) -> Iterator[str]:
    for question, answer in given.items():
        if answer.status == "abstain":
            yield f"{question}: no answer, so a person decides"
        else:
            yield f"{question}: {as_json(answer.value)} ({answer.status}, by {answer.by})"
        yield from (f"    {reason}" for reason in answer.reasons)
        yield from (f"    read in {q.of}, {q.start} to {q.end}: {as_json(q.text)}" for q in answer.evidence)


def explanation(story: Explanation) -> Iterator[str]:
    yield f"Event {story.id}, case {story.case}, catalog {story.version[:12]}"
    if story.origin:
        yield f"Read from {story.origin}"
    for revision, given in enumerate(story.revisions):
        yield from _section(f"Revision {revision}" if revision else "Decision", answers(given))
    yield from _section("Rests on", (line for item in story.grounds.items() for line in rests_on(*item)))
    yield from _section("Safeguards", (f"{q}: {what}" for q, on in story.grounds.items() for what in on.safeguards))
    yield from _section("Smallest changes that would flip it", what_ifs(story))
    yield from _section("Event", (f"{name} = {as_json(value)}" for name, value in story.event.items()))
    yield from _section("Taken", (_taken(name, part) for name, part in story.parts.items() if part.ran))
    yield from _section("Skipped", (f"{p.function} ({p.kind}): {p.why}" for p in story.parts.values() if not p.ran))
    yield from _section("Models", (line for name, said in story.models.items() for line in heard(name, said)))
    yield from _section("Chain", (f"{iso(at)}  {digest}  {stage}" for stage, at, digest in story.links))


def rests_on(question: str, grounds: Grounds) -> Iterator[str]:
    yield f"{question}: {grounds.deterministic:.0%} of its steps are deterministic"
    for name in ("fields", "computed", "recorded", "judged"):
        yield from (f"    {name}: {', '.join(names)}" for names in [getattr(grounds, name)] if names)


def what_ifs(story: Explanation) -> Iterator[str]:
    for question in story.grounds:
        if question not in story.flips:
            yield f"{question}: not searched; that takes the catalog and the model that decided it"
        elif not story.flips[question]:
            yield f"{question}: no change of one or two fields was found"
        for found in story.flips.get(question, ()):
            changes = " and ".join(f"{c.field} were {as_json(c.now)}, not {as_json(c.was)}" for c in found.changes)
            yield f"{question} would be {answer_text(found.answer)} if {changes}"


def answer_text(value: Any) -> str:
    return "for a person" if value is None else as_json(value)


def _section(title: str, lines: Iterator[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return ["", title, *indented] if indented else []


def _taken(name: str, part: Provenance) -> str:
    result = part.failure if part.failure and part.value is None else f"= {as_json(part.value)}"
    source = f"{part.function}({', '.join(part.reads)})"
    return f"{name} {result}   {part.kind} {source}; {part.why}"


def heard(question: str, models: dict[str, Any]) -> Iterator[str]:
    for by, proposal in [("s1", models["proposal"]), *(("s2", one["proposal"]) for one in models["rounds"])]:
        said = ": ".join(proposal.get("failure", ())) or as_json(proposal["value"])
        shown = ("scores", "risk", "novelty", "shortlist", "fit", "taught", "spent", "sections")
        yield f"{question}, {by} {proposal['by']}: {said}"
        yield from (f"    {name} = {as_json(proposal[name])}" for name in shown if name in proposal)


def as_json(value: Any) -> str:
    return clip(json.dumps(plain(value), ensure_ascii=False))
