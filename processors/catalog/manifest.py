"""A catalog's manifest: each part's fingerprint and place in the plan. Its hash is the catalog version."""

from typing import Any

from pydantic import BaseModel

from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.introspection.fingerprint import Fingerprints
from vouchline.schemas.records import FORMAT
from vouchline.schemas.strict_json import with_aliases
from vouchline.schemas.values import dump, parse


def describe(app: str, model: type[BaseModel], settings: tuple[Any, ...], plan: Plan) -> bytes:
    """`settings` are those of the app that bear on how an event is read."""
    prints = Fingerprints([model, *(step.part.function for step in plan.steps.values())])
    histories = {history.name: (history.of, history.within, history.last) for history in plan.histories}
    settings_of = {name: one.settings for one in plan.extractions.values() for name in (one.name, one.reading)}
    parts = {}
    for name, step in sorted(plan.steps.items()):
        part, history = step.part, histories.get(name)
        contract = prints.of(part.label, step.reads, part.signature()[1], part.timeout, step.fallbacks, history)
        contract = prints.of(part.label, contract, settings_of[name]) if name in settings_of else contract
        parts[name] = {
            "kind": f"recorded {part.kind}" if part.recorded and part.kind != "history" else part.kind,
            "function": part.label,
            "reads": [history[0]] if history else step.reads,
            "needed_by": [question for question, needs in plan.needs.items() if name in needs],
            "fingerprint": prints.of(part.label, contract, part.function, constants=not part.recorded),
        }
    questions = {q.name: prints.of(q.name, *_declared(q)) for q in plan.questions}
    event = prints.of(model.__name__, model, settings)
    return dump(
        {
            "format": FORMAT,
            "app": app,
            "event": event,
            "fields": list(plan.fields),
            "parts": parts,
            "questions": questions,
            "unseen": sorted(prints.unseen),
            **({"sensitive": sorted(with_aliases(model, plan.mask.names))} if plan.mask.names else {}),
        }
    )


def _declared(question: PlannedQuestion) -> list[Any]:
    forced = [(check.name, check.answer) for check in question.all_checks]
    learning = question.learns.settings if question.learns else ()
    more = [*learning, *(held for one in question.quotas for held in one.settings), *["search"] * question.searches]
    more += [
        *question.type.settings,
        *(question.source, question.needs_evidence, question.evidence_exempt) * bool(question.source),
    ]
    return [question.type.name, question.type.options, question.severity, forced, question.off_limits, *more]


def changes(before: bytes, after: bytes) -> list[str]:
    """What differs between two catalogs, in their author's names."""
    old, new = parse(before), parse(after)
    changed = ["the event model"] if old["event"] != new["event"] else []
    for name in sorted(old["parts"].keys() | new["parts"].keys()):
        was, now = old["parts"].get(name), new["parts"].get(name)
        if not was or not now or was["fingerprint"] != now["fingerprint"]:
            changed.append((now or was)["function"])
    changed += ["sensitive="] * (old.get("sensitive") != new.get("sensitive"))
    names = sorted(old["questions"].keys() | new["questions"].keys())
    changed += [f"the question {q}" for q in names if old["questions"].get(q) != new["questions"].get(q)]
    return list(dict.fromkeys(changed))
