"""Joining a label to its case. The first ruling on an open review makes the next revision."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from decimal import Decimal
from typing import Any, NamedTuple

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.event_index import MAX_LABELS, Dockets
from vouchline.processors.engine.rulings import open_questions, revise
from vouchline.processors.quoting.grounding import flaw, locate
from vouchline.schemas import chain
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import FORMAT, Label
from vouchline.schemas.values import iso, parse, show

Entry = dict[str, Any]


class Revision(NamedTuple):
    trace: dict[str, bytes | None]
    decision: dict[str, Any]
    review: dict[str, Any] | None
    """What is still open, if anything."""
    echo: Any


def review_of(case: Case, decision: dict[str, Any]) -> dict[str, Any] | None:
    if not (questions := open_questions(case)):
        return None
    heading = {name: decision[name] for name in ("format", "case", "id", "app", "at")}
    return heading | {"questions": questions, "event": parse(case.event)}


def entry_of(plan: Plan, case: Case, decision: dict[str, Any], at: int) -> Entry:
    """What labels need to know of a decided case. One with an open question has a `review`."""
    entry: Entry = {"case": case.id, "values": {name: verdict.value for name, verdict in case.verdicts.items()}}
    if case.model_runs:
        entry["rows"] = {
            q.name: case.trace_values[q.rule.name] for q in plan.learned if q.name in case.model_runs and not q.source
        }
        entry["stakes"] = {
            question: asdict(run.stake) | {"group": run.arrival.group, "decided": at}
            for question, run in case.model_runs.items()
            if run.stake and run.arrival
        }
    if review := review_of(case, decision):
        entry |= {"review": review, "decision": decision, "seq": case.seq}
        if (quoting := texts_of(plan, case, review["questions"]))["of"]:
            entry["quoting"] = quoting
    return entry


def texts_of(plan: Plan, case: Case, questions: Collection[str]) -> dict[str, Any]:
    """Which text each span among the `questions` is `of`, and those `texts`."""
    spans = {q.name: q.source or "" for q in plan.citing if q.type.is_quote and q.name in questions}
    locales = {name: plan.types[name].locale for name in spans}
    return {
        "of": spans,
        "locales": locales,
        "texts": {source: case.facts.get(source) or "" for source in spans.values()},
    }


def find(dockets: Dockets, label: Label) -> Entry | None:
    """The entry of the label's case, or None if it has not been decided."""
    docket = dockets.of(label.id)
    entry: Entry | None = docket.get("entry")
    if label.case is None and docket.get("shared"):
        raise InvalidEvent(f"several cases have the id {show(label.id)}; name one in the label's case")
    if label.case is None or (entry and entry["case"] == label.case):
        return entry
    return dockets.of(label.id, "case", label.case).get("entry")


def typed(label: Label, types: Mapping[str, AnswerType]) -> Label:
    """The label with its value as an answer to its question."""
    if label.question not in types:
        raise InvalidEvent(f"the app has no question {show(label.question)}; it has {', '.join(types)}")
    if label.kind == "retract" and label.value is None:
        return label
    try:
        return label.model_copy(update={"value": types[label.question].read(label.value)})
    except ValueError as error:
        raise InvalidEvent(f"value: {error}") from None


def located(quoting: Mapping[str, Any], label: Label) -> Label:
    """A ruling becomes the answer, so a span must be a quote too."""
    value = label.value
    if label.question not in quoting["of"] or not isinstance(value, dict):
        return label
    text = quoting["texts"][quoting["of"][label.question]]
    span = (value["start"], value["end"]) if "start" in value else locate(value["text"], text)
    if not span and type(value["value"]) is not bool and re.fullmatch(r"-?[\d.]+", str(value["value"])):
        span = locate(Decimal(str(value["value"])), text, locale=quoting["locales"][label.question])
    if not span or ("start" in value and flaw(value, text)):
        raise InvalidEvent(f"the ruling {show(value['text'])} is no quote of {quoting['of'][label.question]}")
    quote = {"text": text[slice(*span)], "start": span[0], "end": span[1], "value": value["value"]}
    return label.model_copy(update={"value": quote})


def join(entry: Entry, label: Label, at: int) -> tuple[dict[str, Any], Revision | None] | None:
    """The joined record and the revision, if it makes one. None for a label that was joined before."""
    if label.question not in entry["values"]:
        raise InvalidEvent(f"the case {entry['case']} was decided with no question {label.question}")
    labels, this = entry.get("labels", []), [label.question, label.by, label.kind, label.value]
    same_source = [known for known in labels if known[:2] == this[:2]]
    if this in same_source:
        return None
    answer = entry["values"][label.question]
    question = entry.get("review", {}).get("questions", {}).get(label.question)
    rules = label.kind == "ruling" and question is not None
    revision = _revise(entry, located(entry.get("quoting", {"of": {}}), label), at) if rules else None

    # A retraction takes back its source's labels, and is itself forgotten when that source speaks again.
    retracting = label.kind == "retract"
    standing = [known for known in labels if not (known in same_source and (retracting or known[2] == "retract"))]
    entry["labels"] = [*standing, this][-MAX_LABELS:]
    joined = {"format": FORMAT, "case": entry["case"], "id": label.id, "at": iso(at), "question": label.question}
    joined |= {"kind": label.kind, "value": label.value, "by": label.by, "answer": answer, "revised": rules}
    joined["audit"] = question.get("audit") if rules else None
    return joined | {"conflict": None if retracting else _conflict(standing, label)}, revision


def verdict_on(entry: Entry, label: Label, kind: AnswerType) -> dict[str, Any] | None:
    """What the first label on an answer that the gate passed tells the slow loop."""
    stake = label.kind != "retract" and entry.get("stakes", {}).pop(label.question, None)
    if not stake:
        return None
    return {"question": label.question, "wrong": not kind.agrees(stake.pop("value"), label.value), **stake}


def standing_answer(entry: Entry, question: str) -> Any:
    """What the case teaches: its latest outcome, else its latest ruling, else None."""
    said = {kind: value for asked, _, kind, value in entry.get("labels", ()) if asked == question}
    return said.get("outcome", said.get("ruling"))


def _conflict(standing: list[list[Any]], label: Label) -> str | None:
    for question, by, kind, value in standing:
        if (question, kind) == (label.question, label.kind) and value != label.value:
            return f"an earlier {kind} by {by or 'a person'} said {show(value)}"
    return None


def _revise(entry: Entry, label: Label, at: int) -> Revision:
    decision, review, echo = entry["decision"], entry["review"], entry.get("echo")
    answers, payload = revise(decision["answers"], label, review["questions"][label.question]["allowed"])
    head, version = bytes.fromhex(decision["head"]), bytes.fromhex(decision["version"])
    trace, head = chain.append(entry["case"], entry["seq"], head, [("review", payload)], version, at, chain.fresh())
    decision = decision | {"revision": decision["revision"] + 1, "at": iso(at), "head": head.hex(), "answers": answers}
    still_open = {name: question for name, question in review["questions"].items() if name != label.question}
    entry["values"][label.question] = label.value
    entry |= {"decision": decision, "review": review | {"questions": still_open}, "seq": entry["seq"] + 1}
    if not still_open:
        for name in ("review", "decision", "echo", "quoting"):
            entry.pop(name, None)
    return Revision(trace, decision, entry.get("review"), echo)
