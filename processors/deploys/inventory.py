"""Listing all that an app keeps from event to event, each thing under an id that a rename does not change."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.catalog.series import MILLISECOND
from vouchline.processors.engine.compiled_app import CompiledApp, EventSpec
from vouchline.processors.introspection.type_hints import NONE, TypeFit, fit, members, spell
from vouchline.processors.knowledge.lookups import looked_up
from vouchline.schemas.field_paths import hint_at, root_of
from vouchline.schemas.supplements import StateKind, StoredState
from vouchline.schemas.values import dump, parse, show


def stored_state(app: CompiledApp) -> list[StoredState]:
    topic = app.events_topic or f"{app.name}.events"
    parts = parse(app.manifest)["parts"]
    found = [item("events", [topic], f"its place on {topic}"), ids_item(app.event, app.first_event), *_series(app)]
    for question in app.plan.questions:
        found += [*_limits(app, question, parts), *_of_question(app.plan, question)]
    return list({(one["kind"], one["id"]): one for one in (*found, *_sources(app.plan))}.values())


def item(kind: StateKind, identity: list[Any], name: str, **terms: Any) -> StoredState:
    """Its terms are in the form in which they are read back."""
    return StoredState(kind=kind, id=dump(identity).decode(), name=name, terms=parse(dump(terms)))


def ids_item(event: EventSpec, first: EventSpec) -> StoredState:
    """What tells a repeat. `first` has the first names of the fields."""
    is_keyed = event.key not in (None, event.id)
    name = f"the ids of its events, by {event.id}" + (f" and {event.key}" if is_keyed else "")
    return item("ids", [first.id, first.key if is_keyed else None], name)


def knowledge_id(name: str | None, kind: str) -> list[Any]:
    return [kind, name]


def in_words(span: int) -> str:
    """A length of time that is given in milliseconds."""
    return str(timedelta(milliseconds=span)).removesuffix(", 0:00:00")


def _series(app: CompiledApp) -> Iterator[StoredState]:
    """The aggregates of one value share what is stored, whatever their windows. So do histories."""
    _, key, time, _ = app.first_event
    for series in app.plan.series:
        facts = [window.fact for window in series.windows]
        kind: StateKind = "history" if series.is_history else "aggregate"
        identity = [series.id, time, key] if series.is_history else [series.id, time]
        yield item(kind, identity, f"the {kind} {', '.join(facts)}", reach=series.reach, facts=facts)


def _limits(app: CompiledApp, question: PlannedQuestion, parts: dict[str, Any]) -> Iterator[StoredState]:
    """One for each set of counts. The id has all that goes into their keys, but for the period and the value."""
    plan, renames = app.plan, app.plan.renames
    for quota in question.quotas:
        span = quota.within // MILLISECOND if quota.within else 0
        counted = [renames.first_question(question.name), renames.first_answer(question.name, quota.answer), span]
        for per in quota.per or [""]:
            name = f"the limit on {question.name} = {show(quota.answer)}"
            terms = {"per": per, "in": quota.uses, "within": span and in_words(span)}
            name += "".join(f" {word} {term}" for word, term in terms.items() if term)
            identity = [*counted, plan.first_name(quota.uses or ""), plan.first_name(per)]
            counting = _grouping(plan, quota, per, parts) | _measuring(app, quota, parts)
            yield item("limit", identity, quota.called or name, per=per, **counting)


def _measuring(app: CompiledApp, quota: Quota, parts: dict[str, Any]) -> dict[str, Any]:
    """What says how much a case adds to a count, and in which period."""
    terms: dict[str, Any] = {"uses": quota.uses}
    if quota.uses and not quota.counts:
        terms |= {"to": quota.to, "unit": _grouping_by(app.plan, quota.uses, parts).get("code")}
    if quota.tools:
        terms |= {"tools": quota.tools, "size": [quota.to, quota.within and quota.within // MILLISECOND]}
    if quota.within:
        terms["time"] = app.first_event.time
    return terms


def _grouping(plan: Plan, quota: Quota, per: str, parts: dict[str, Any]) -> dict[str, Any]:
    """What the values that a limit is counted by depend on. If it changes, a case may meet another count."""
    if quota.counts:
        per, *declared = quota.counts
        return {"declared": [per and plan.first_name(per), *declared], **_grouping_by(plan, per, parts)}
    return _grouping_by(plan, per, parts)


def _grouping_by(plan: Plan, per: str | None, parts: dict[str, Any]) -> dict[str, Any]:
    if not per:
        return {}
    if plan.is_answer(per):
        return {"options": [plan.renames.first_answer(per, option) for option in plan.types[per].options]}
    if root_of(per) in plan.fields:
        hints = [hint for hint in members(hint_at(plan.fields, per)) if hint is not NONE]
        return {"is_number": any(fit(hint, int | float | Decimal) is TypeFit.YES for hint in hints)}
    computing = [name for name in plan.dependencies([per]) if name in plan.steps]
    kept = (name for name in computing if plan.steps[name].part.kind not in ("path", "parameter"))
    return {"code": sorted(parts[name]["fingerprint"] for name in kept)}


def _of_question(plan: Plan, question: PlannedQuestion) -> Iterator[StoredState]:
    name, first = question.name, plan.renames.first_question(question.name)
    options = [plan.renames.first_answer(name, option) for option in question.type.options]
    learns = bool(question.learns and question.learns.adapt)
    kept = "labels and lessons" if learns else "labels"
    yield item("question", [first], f"the {kept} of the question {name}", options=options, learns=learns)
    if not question.learns:
        return
    if promise := plan.renames.first_promise(name, question.learning.promise):
        yield item("promise", [first, promise], f"the risk gate and calibration of {name}")
        if learns and "text" in question.inputs.values():
            yield item("themes", [first], f"the themes of the open reviews of {name}")
    for budget in question.learning.budgets:
        if budget.per:
            span = budget.per // MILLISECOND
            yield item("budget", [first, span], f"what the slow path of {name} has spent per {in_words(span)}")


def _sources(plan: Plan) -> Iterator[StoredState]:
    for parameter in plan.parameters.values():
        yield item("parameter", [parameter.stored_as], f"the parameter {parameter.name}", type=spell(parameter.hint))
    for table in plan.tables.values():
        yield item("table", [table.topic or table.name], f"the table {table.name}")
    needed = set().union(*plan.needs.values())
    about: dict[tuple[str | None, str], set[str]] = {}
    for step in plan.steps.values():
        if step.part.kind == "lookup" and step.name in needed and (items := looked_up(step.part.function)):
            about.setdefault(items, set()).update(map(plan.first_name, step.reads))
    for (name, kind), fields in about.items():
        called = f"the knowledge of {name or f'every {kind}'}"
        yield item("knowledge", knowledge_id(name, kind), called, about=sorted(fields))
    for emit in plan.emits:
        yield item("emit", [emit.spec.topic], f"what open cases have emitted to {emit.spec.topic}")
