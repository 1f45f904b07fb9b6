"""What a stored case rests on: each fact's provenance, and why each part ran or did not.

It is made from the trace and the manifest alone, so it holds for cases that older code decided.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from vouchline.processors.audit.payloads import PartResults, masked, results_in, sensitive_in
from vouchline.processors.audit.provenance import Grounds, grounds, unmet_hard_checks
from vouchline.processors.audit.stored_parts import StoredPart, parts_in
from vouchline.processors.audit.verify import Broken, ChainEntry, last_run, manifest_of, read_chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import Answer
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import iso, parse


@dataclass(frozen=True)
class Provenance:
    kind: str
    """fact, recorded fact, history, check, hard check, fallback, otherwise, rule, model, or reading, which is a quote
    of a text: what a fact makes of that was read, and not given."""
    function: str
    """The function that produced the value: a fallback's name where one stood in."""
    reads: list[str]
    ran: bool
    why: str
    """Why it was taken or skipped."""
    value: Any
    failure: str | None


@dataclass(frozen=True)
class Change:
    field: str
    was: Any
    now: Any


@dataclass(frozen=True)
class WhatIf:
    changes: list[Change]
    answer: Any
    """None is an abstention."""


@stable_name("Explanation")
@dataclass(frozen=True)
class Explanation:
    case: str
    id: str
    version: str
    origin: str | None
    event: dict[str, Any]
    parts: dict[str, Provenance]
    """Those that ran, in order, then those that did not."""
    models: dict[str, dict[str, Any]]
    """By learned question: System 1's `proposal`, the `gates` that it met, the slow path's `rounds`."""
    revisions: list[dict[str, Answer]]
    links: list[tuple[str, int, str]]
    """Each link's stage, time and hash."""
    grounds: dict[str, Grounds]
    flips: dict[str, list[WhatIf]] = field(default_factory=dict)
    """By question. Only the catalog and the model that decided the case can tell."""


def explain(trace: Trace, unmasked: bool = False, present: bytes = b"{}") -> Explanation:
    """It masks what any of the trace's manifests, or the `present` one, calls sensitive."""
    entries = _readable(trace)
    run = last_run(entries)
    payloads, manifest = [entry.values() for entry in run], parse(manifest_of(trace, run[0]))
    if (sensitive := sensitive_in(trace, present)) and not unmasked:
        payloads = masked(payloads, sensitive, manifest["parts"])
    results = results_in(payloads)
    revisions = [
        {q: Answer.of(a) for q, a in payload["answers"].items()} for payload in payloads if "answers" in payload
    ]
    return Explanation(
        trace.case,
        payloads[0]["id"],
        run[0].link.version.hex(),
        payloads[0].get("origin"),
        payloads[0]["event"],
        _provenance(parts_in(manifest), results, payloads[0].get("via", {})),
        _models(payloads),
        revisions,
        [(entry.link.stage, entry.link.at, entry.hash.hex()) for entry in entries],
        {question: grounds(question, manifest, results, payloads) for question in next(iter(revisions), ())},
    )


def stages(trace: Trace, unmasked: bool, present: bytes) -> list[dict[str, Any]]:
    """Each link with its payload, also of a case that was altered or erased. None of a chain that is broken."""
    try:
        entries = read_chain(trace)
    except Broken:
        return []
    payloads: list[Any] = [None] * len(entries)
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # what cannot be masked is not shown
        found, manifest = [entry.values() for entry in entries], parse(trace.manifests[entries[-1].link.version.hex()])
        sensitive = set() if unmasked else sensitive_in(trace, present)
        payloads = masked(found, sensitive, manifest["parts"]) if sensitive else found
    return [
        {
            "stage": e.link.stage,
            "at": iso(e.link.at),
            "hash": e.hash.hex(),
            "intact": e.intact,
            "payload": e.payload and payload,
        }
        for e, payload in zip(entries, payloads, strict=True)
    ]


def _models(payloads: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        question: {
            "proposal": proposal,
            "gates": [payload["gates"][question] for payload in payloads if question in payload.get("gates", ())],
            "rounds": [one for payload in payloads for one in payload.get("rounds", {}).get(question, ())],
        }
        for payload in payloads
        for question, proposal in payload.get("models", {}).items()
    }


def _readable(trace: Trace) -> list[ChainEntry]:
    try:
        entries = read_chain(trace)
    except Broken as broken:
        raise VouchlineError(str(broken.finding)) from None
    for entry in entries:
        if entry.payload is None or not entry.intact:
            fate = "erased" if entry.payload is None else "altered"
            raise VouchlineError(f"{trace.case}: the values of its {entry.link.stage} stage were {fate}")
    return entries


def _provenance(
    parts: dict[str, StoredPart], results: PartResults, fallback_used: dict[str, str]
) -> dict[str, Provenance]:
    ran = [name for name in results.ran if name in parts]
    unmet = unmet_hard_checks(ran, parts, results)
    found = {}
    for name in [*ran, *(name for name in parts if name not in ran)]:
        part = parts[name]
        producer = parts[fallback_used.get(name, name)]
        readers = [parts[other].function for other in ran if name in parts[other].reads]
        found[name] = Provenance(
            kind=part.stored_kind,
            function=producer.function,
            reads=producer.reads,
            ran=name in ran,
            why=_why_it_ran(part, readers) if name in ran else _why_skipped(part, parts, unmet),
            value=results.values.get(name),
            failure=str(results.failures[name]) if name in results.failures else None,
        )
    return found


def _why_it_ran(part: StoredPart, readers: list[str]) -> str:
    questions = ", ".join(part.needed_by)
    if part.kind == "fallback":
        return "an earlier producer gave no result"
    if part.kind in ("rule", "model"):
        return f"the hard checks of {questions} passed"
    if part.kind == "otherwise":
        return f"a hard check of {questions} failed"
    if part.kind != "hard check" and readers:
        return f"read by {', '.join(dict.fromkeys(readers))}"
    return f"required by {questions}"


def _why_skipped(part: StoredPart, parts: dict[str, StoredPart], unmet: list[str]) -> str:
    if part.kind == "constraint":
        return "it shows among the reasons of the answers where it fails"
    if not part.needed_by:
        return "no question needs it"
    settling = [check for check in unmet if set(parts[check].needed_by) & set(part.needed_by)]
    if part.kind == "otherwise":
        return "no answer was needed of it" if settling else "its hard check did not fail"
    if part.kind == "fallback":
        return "no fallback was called for"
    if settling:
        return f"{', '.join(part.needed_by)} was settled by {', '.join(settling)}"
    return "only a fallback or an otherwise= that was not called for reads it"
