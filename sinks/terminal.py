"""Decisions and explanations as text for a person."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from vouchline.processors.explanation import Explanation, Provenance
from vouchline.schemas.records import Answer
from vouchline.schemas.values import clip, iso, plain


def printable(line: str) -> str:
    """An event's text must neither steer the terminal nor forge a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def answers(given: Mapping[str, Answer]) -> Iterator[str]:
    for question, answer in given.items():
        if answer.status == "abstain":
            yield f"{question}: no answer, so a person decides"
        else:
            yield f"{question}: {_value(answer.value)} ({answer.status}, by {answer.by})"
        yield from (f"    {reason}" for reason in answer.reasons)


def explanation(story: Explanation) -> Iterator[str]:
    yield f"Event {story.id}, case {story.case}, catalog {story.version[:12]}"
    if story.origin:
        yield f"Read from {story.origin}"
    for revision, given in enumerate(story.revisions):
        yield from _section(f"Revision {revision}" if revision else "Decision", answers(given))
    yield from _section("Event", (f"{name} = {_value(value)}" for name, value in story.event.items()))
    yield from _section("Taken", (_taken(name, part) for name, part in story.parts.items() if part.ran))
    yield from _section("Skipped", (f"{p.function} ({p.kind}): {p.why}" for p in story.parts.values() if not p.ran))
    yield from _section("Models", (line for name, heard in story.models.items() for line in _heard(name, heard)))
    yield from _section("Chain", (f"{iso(at)}  {digest}  {stage}" for stage, at, digest in story.links))


def _section(title: str, lines: Iterator[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return ["", title, *indented] if indented else []


def _taken(name: str, part: Provenance) -> str:
    result = part.failure if part.failure and part.value is None else f"= {_value(part.value)}"
    source = f"{part.function}({', '.join(part.reads)})"
    return f"{name} {result}   {part.kind} {source}; {part.why}"


def _heard(question: str, heard: dict[str, Any]) -> Iterator[str]:
    for by, proposal in [("s1", heard["proposal"]), *(("s2", one["proposal"]) for one in heard["rounds"])]:
        said = ": ".join(proposal.get("failure", ())) or _value(proposal["value"])
        shown = ("scores", "risk", "novelty", "shortlist", "fit", "taught", "spent")
        yield f"{question}, {by} {proposal['by']}: {said}"
        yield from (f"    {name} = {_value(proposal[name])}" for name in shown if name in proposal)


def _value(value: Any) -> str:
    return clip(json.dumps(plain(value), ensure_ascii=False))
