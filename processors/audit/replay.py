"""Re-executing a stored case, and saying what differs."""

import json
from hashlib import sha256
from typing import Any

from vouchline.processors.audit.verify import Broken, ChainEntry, Finding, last_run, read_chain
from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.manifest import changes
from vouchline.processors.engine.case_codec import recorded_results
from vouchline.processors.engine.labels import located, texts_of
from vouchline.processors.engine.pipeline import SLOW_STAGES, STAGES, Pipeline
from vouchline.processors.engine.rulings import open_questions, revise
from vouchline.processors.execution.context import ReplayContext
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.records import Label
from vouchline.schemas.values import clip, parse

_MALFORMED = (InvalidEvent, ValueError, LookupError, TypeError, AttributeError)
_ABSENT = object()


def replay(
    pipeline: Pipeline, trace: Trace, entries: list[ChainEntry] | None = None, fit: str | None = None
) -> Finding:
    """`entries` are the trace's, if they have been read. `fit` is the version of the model that is in use now."""
    # 1. The links must hold together, and their values must be there.
    try:
        entries = entries or read_chain(trace)
    except Broken as broken:
        return broken.finding
    stages = [entry.link.stage for entry in entries]
    damaged = next((entry for entry in entries if not entry.intact), None)
    if not damaged and any(entry.payload is None for entry in entries):
        return Finding(trace.case, "erased", "its values were removed; its chain is intact")
    if not damaged and "dispatch" not in stages:
        return Finding(trace.case, "missing", "the chain ends before the dispatch stage")

    # 2. Run it again.
    entries = last_run(entries)
    problem = ""
    try:
        again = run_again(pipeline, trace.case, entries).pending_links
    except _MALFORMED as error:
        again, problem = [], f"it cannot be run again: {clip(str(error))}"

    # 3. Values that do not match their digest were altered, whatever the code.
    if damaged:
        pairs = zip(entries, again, strict=False)
        return _altered(trace.case, damaged, next((step[1] for e, step in pairs if e is damaged), None))

    # 4. Under other code, a difference is expected.
    if any(entry.link.version.hex() != pipeline.version for entry in entries):
        try:
            return _code_changed(pipeline, trace, entries, again, problem)
        except _MALFORMED:
            return Finding(trace.case, "altered", "its answers cannot be read", "dispatch")

    # 5. Under the same code there must be none, even where someone has recomputed the hashes.
    if problem or [stage for stage, _ in again] != stages[-len(entries) :]:
        return Finding(trace.case, "altered", problem or "its stages are out of order", entries[0].link.stage)
    for entry, (stage, payload) in zip(entries, again, strict=True):
        if entry.payload != payload and (found := _first_difference(entry, payload)):
            detail = f"{found[1]} (if nobody edited it, a part that is no pure function lacks recorded=True)"
            return Finding(trace.case, "altered", detail, stage, found[0])
    if fit and pipeline.plan.learned:
        for question, proposal in _readable(entries[1]).get("models", {}).items():
            if proposal.get("fit", fit) != fit:
                return Finding(
                    trace.case, "model changed", f"{question} was proposed by the fit {proposal['fit'][:12]}"
                )
    return Finding(trace.case)


def reopen(pipeline: Pipeline, case_id: str, entries: list[ChainEntry], event: bytes | None = None) -> Case:
    """The case as it entered extraction, or with another `event`, and all that its parts could not give again."""
    found, event = entries[0].values(), event or event_in(entries[0].payload or b"")
    case = Case(case_id, found["id"], "", found["time"], event, dict(pipeline.reader.validate(event).__dict__))
    case.origin = found.get("origin")
    later = (_readable(entry) for entry in entries[1:2] if b'"failed"' in (entry.payload or b""))
    case.past_failures = {name: why for payload in (found, *later) for name, why in payload.get("failed", {}).items()}
    case.injected_values = recorded_results(pipeline.plan, found["facts"], case.past_failures)
    return case


def ruled(pipeline: Pipeline, trace: Trace, label: Label, at: int) -> tuple[Trace, dict[str, Any]]:
    """The trace and the decision record after a ruling that is given in process."""
    if not (finding := replay(pipeline, trace)):
        raise VouchlineError(str(finding))
    entries = read_chain(trace)
    case, revision = (
        run_again(pipeline, trace.case, last_run(entries), label),
        1 + sum(e.link.stage == "review" for e in entries),
    )
    case.pending_links, case.seq, case.head = case.pending_links[-1:], len(entries), entries[-1].hash
    records = trace.records | pipeline.seal(case, at)
    return Trace(trace.case, records, trace.manifests), pipeline.decision(case, at) | {"revision": revision}


def run_again(pipeline: Pipeline, case_id: str, entries: list[ChainEntry], *further: Label) -> Case:
    case = reopen(pipeline, case_id, entries)
    context = ReplayContext([_readable(entry) for entry in entries] if pipeline.plan.needs_single_partition else ())
    pipeline.run([case], STAGES, context)
    if case.referred:
        pipeline.run([case], SLOW_STAGES if any(e.link.stage == "repair" for e in entries) else ["dispatch"], context)
    labels = [
        *(Label.model_validate(entry.values()["label"]) for entry in entries if entry.link.stage == "review"),
        *further,
    ]
    still_open = open_questions(case) if labels else {}
    for label in labels:
        label = located(texts_of(pipeline.plan, case, [label.question]), label)
        if label.question not in still_open:
            raise InvalidEvent(f"the question {label.question} is not open")
        case.answers, payload = revise(case.answers, label, still_open.pop(label.question)["allowed"])
        case.pending_links.append(("review", payload))
    return case


def _readable(entry: ChainEntry) -> dict[str, Any]:
    """A payload that is no JSON object is found out when it is compared."""
    try:
        return dict(entry.values())
    except _MALFORMED:
        return {}


def _altered(case: str, entry: ChainEntry, payload: bytes | None) -> Finding:
    found = _first_difference(entry, payload) if payload else None
    if payload and found and chain.digest(entry.salt, payload) == entry.link.digest:
        return Finding(case, "altered", found[1], entry.link.stage, found[0])
    # Running it again does not give the digest either, so the edit is in what the run started from.
    source = "the event or a recorded fact" if entry.link.stage == "extraction" else "its payload"
    detail = f"{source} does not match its digest" + (f"; {found[1]}" if found else "")
    return Finding(case, "altered", detail, entry.link.stage, found[0] if found else None)


def _code_changed(
    pipeline: Pipeline, trace: Trace, entries: list[ChainEntry], again: list[tuple[str, bytes]], problem: str
) -> Finding:
    version = next(v for entry in entries if (v := entry.link.version.hex()) != pipeline.version)
    manifest = trace.manifests.get(version)
    if manifest is None or sha256(manifest).hexdigest() != version:
        return Finding(trace.case, "missing", f"it was decided by catalog {version[:12]}, whose manifest is lost")
    parts = changes(manifest, pipeline.manifest)
    if not problem:
        dispatched = {entry.link.stage: entry for entry in entries}["dispatch"]
        was, now = dispatched.values()["answers"], parse(dict(again)["dispatch"])["answers"]
        flips = [
            f"{name} was {was[name]['value']!r} and would be {now[name]['value']!r}"
            for name in was
            if name in now and was[name]["value"] != now[name]["value"]
        ]
        problem = ", ".join(flips) or "the answers would be the same"
    return Finding(trace.case, "code changed", f"{', '.join(parts) or 'the plan'}; {problem}", parts=tuple(parts))


def _first_difference(entry: ChainEntry, payload: bytes) -> tuple[str, str] | None:
    """The name of the first value that differs, and a sentence about it."""
    try:
        stored, again = _flatten(entry.values()), _flatten(parse(payload))
    except _MALFORMED:
        return "payload", "its payload cannot be read"
    for place in again | stored:
        was, now = stored.get(place, _ABSENT), again.get(place, _ABSENT)
        if _text(was) != _text(now):
            return place[1], f"{place[1]} is stored as {clip(_text(was))}, but comes out as {clip(_text(now))}"
    return None


def _flatten(payload: dict[str, Any]) -> dict[tuple[str, str], Any]:
    return {
        (section, name): value
        for section, content in payload.items()
        for name, value in (content.items() if isinstance(content, dict) else [(section, content)])
    }


def _text(value: Any) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value, sort_keys=True, ensure_ascii=False)
