"""A sealed case as JSON, for the next stage to take up in another process."""

from typing import Any, NamedTuple

from vouchline.processors.aggregates.contributions import Awaited
from vouchline.processors.aggregates.lateness import NOT_COUNTED
from vouchline.processors.cases.case import Case, Verdict, pack_briefs, unpack_briefs
from vouchline.processors.cases.course import Course, Revises
from vouchline.processors.cases.failures import Failure, failures_from_text, failures_to_text
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.processors.cases.timing import Timing
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.courses import forget_what_may_change
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.renaming import renamed_revises
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.processors.execution.executor import evaluate
from vouchline.schemas.canaries import CanaryMark
from vouchline.schemas.chain import START
from vouchline.schemas.values import AS_IS, dump, parse

_LARGE_EVENT = 65_536
"""An event of more bytes is not kept twice in a case's entry. A further run takes it from the review."""


def pack(pipeline: Pipeline, case: Case) -> bytes:
    """The case as JSON. A result that JSON cannot carry exactly is listed as `lossy`, and computed again later."""
    plan = pipeline.plan
    # A model's row for a question about a document holds that document again, so it is left out.
    model_rows = [question.rule.name for question in plan.learned if question.source]
    rows = [name for name in model_rows if name in case.trace_values]
    lossy = [name for name in case.trace_values if name in rows or not _survives_json(plan, case, name)]
    return dump(
        {
            "version": pipeline.version,
            "case": (case.id, case.event_id, case.key, case.time),
            "event": case.event.decode(),
            "head": case.head.hex(),
            "verdicts": {question: verdict.to_stored() for question, verdict in case.verdicts.items()},
            "lossy": lossy,
            "noted": case.trace_values | dict.fromkeys(rows),
            "failed": failures_to_text(case.failed),
            "via": case.fallback_used,
            "seq": case.seq,
            "origin": case.origin,
            "learned": {question: run.to_stored() for question, run in case.model_runs.items()},
            "referred": case.referred,
            "refused": case.refused,
            **({"canary": case.canary} if case.canary else {}),
            **({"as_of": case.as_of} if case.as_of else {}),
            **({"quotes": case.quotes} if case.quotes else {}),
            **({"timing": case.timing.to_stored()} if case.timing else {}),
            **({"late": case.late} if case.late else {}),
            **({"awaited": case.awaited} if case.awaited else {}),
            **({"windows": _facts_by_window(plan, case)} if plan.series else {}),
            **({"granted": case.granted} if case.granted else {}),
            **pack_briefs(case),
            **(_pack_course(plan, case, case.course) if case.course else {}),
        }
    )


def _pack_course(plan: Plan, case: Case, course: Course) -> dict[str, Any]:
    return {
        "course": course.to_stored(),
        "answers": case.answers,
        "links": [(stage, payload.decode()) for stage, payload in case.pending_links],
        **_injected(plan, case),
    }


def _injected(plan: Plan, case: Case) -> dict[str, Any]:
    """The results that the case has been given, which a later wave or run may be the first to need."""
    failures = {name: one for name, one in case.injected_values.items() if isinstance(one, Failure)}
    values = {name: one for name, one in case.injected_values.items() if name not in (*failures, *case.trace_values)}
    windows = {window.id: window.fact for series in plan.series for window in series.windows}
    return {"injected": values, "injected_failures": failures_to_text(failures), "windows": windows}


def basis_of(plan: Plan, case: Case, version: str, with_event: bool) -> dict[str, Any]:
    """What a further run of a decided case starts from: a packed case with only its recorded results."""
    course = case.course or Course()
    failures = {name: one for name, one in case.failed.items() if name in plan.recorded or one.is_timeout}
    basis = {
        "version": version,
        "case": (case.id, case.event_id, case.key, case.time),
        "origin": case.origin,
        "noted": {name: value for name, value in case.trace_values.items() if name in plan.recorded},
        "failed": failures_to_text(failures),
        "as_of": dict(case.as_of),
        "late": case.late,
        "granted": dict(case.granted),
        "course": {"began": course.began, "cut_at": course.cut_at if course.postponed else None},
        **_injected(plan, case),
    }
    if case.canary:
        basis["canary"] = case.canary
    if with_event and len(case.event) <= _LARGE_EVENT:
        basis["event"] = case.event.decode()
    return basis


def revising(basis: dict[str, Any], revises: Revises) -> bytes:
    """The packed case that makes a revision. Its links are sealed only at its end, so it has no place in the chain."""
    return dump(basis | {"seq": 0, "head": START.hex(), "course": basis.get("course", {}) | {"revises": revises}})


def as_decided(pipeline: Pipeline, basis: dict[str, Any]) -> Case:
    """A decided case on which nothing has run, with those of its recorded results that read no answer."""
    return unpack(pipeline, dump(basis | {"seq": 0, "head": START.hex()}))[0]


def unpack(pipeline: Pipeline, packed: bytes) -> tuple[Case, bool]:
    """The case, and whether it must start again from extraction.

    It must if it is to make a revision, if another catalog began it, or
    if a result that JSON could not carry cannot be computed again.
    """
    plan, found = pipeline.plan, parse(packed)
    failures = failures_from_text(found["failed"])
    is_same_code = found["version"] == pipeline.version
    if is_same_code and "verdicts" in found:
        case = _resumed(pipeline, found, failures)
        if case.failed.keys() <= failures.keys():
            return case, False
    case = _opened(pipeline, found)
    values = found.get("injected", {}) | found["noted"]
    failures = failures_from_text(found.get("injected_failures", {})) | failures
    case.injected_values = recorded_results(plan, _in_present_names(plan, values), _in_present_names(plan, failures))
    if "windows" in found:
        _match_windows(plan, case, found["windows"], values | failures)
    if "course" in found:
        old = Course.from_stored(found["course"])
        revises = old.revises and renamed_revises(plan, old.revises)
        case.course = Course(revises=revises, began=old.began, cut_at=old.cut_at, failing=old.failing)
        if "verdicts" in found:  # the time at which this very run was to be cut short still holds
            case.course.cut_at = None
    forget_what_may_change(plan, case, is_same_code)
    return case, True


def _in_present_names(plan: Plan, by_fact: dict[str, Any]) -> dict[str, Any]:
    """What an earlier catalog recorded of a parameter, a table or a fact holds for the one that was= says it is."""
    renames = plan.renames
    return {renames.fact(name): one for name, one in by_fact.items()} if renames.facts else by_fact


def _facts_by_window(plan: Plan, case: Case) -> dict[str, str]:
    """Of the aggregates and histories that the case has read."""
    windows = (window for series in plan.series for window in series.windows)
    return {one.id: one.fact for one in windows if one.fact in case.trace_values or one.fact in case.failed}


def _match_windows(plan: Plan, case: Case, former_facts: dict[str, str], results: dict[str, Any]) -> None:
    """Give each aggregate and history what was read of its very window, whatever the earlier catalog called that."""
    late = []
    for window in (window for series in plan.series for window in series.windows):
        former = former_facts.get(window.id, "")
        case.injected_values[window.fact] = results.get(former, NOT_COUNTED)
        if former in case.late:
            late.append(window.fact)
    case.late = sorted(late)


def _opened(pipeline: Pipeline, found: dict[str, Any]) -> Case:
    """A packed case with its event and its place in the chain, and no results."""
    case_id, event_id, key, time = found["case"]
    event = found["event"].encode()
    if key is None:
        _, key, time, *_ = pipeline.reader.read_stored(event, event_id, time)
    case = Case(case_id, event_id, key, time, event, dict(pipeline.reader.validate(event).__dict__))
    case.seq, case.head, case.origin = found["seq"], bytes.fromhex(found["head"]), found["origin"]
    case.canary = found.get("canary")
    case.as_of = _in_present_names(pipeline.plan, found.get("as_of", {}))
    case.late = found.get("late", ())
    case.awaited = list(map(Awaited.from_stored, found.get("awaited", ())))
    case.granted = {pipeline.plan.renames.question(name): terms for name, terms in found.get("granted", {}).items()}
    if pipeline.has_spans:
        case.timing = Timing.from_stored(found.get("timing"))
    return case


def _resumed(pipeline: Pipeline, found: dict[str, Any], failures: dict[str, Failure]) -> Case:
    """A packed case as it was when it was packed."""
    plan, case = pipeline.plan, _opened(pipeline, found)
    case.trace_values = dict(found["noted"])
    case.failed = dict(failures)
    case.fallback_used = dict(found["via"])
    case.quotes = found.get("quotes", {})
    case.model_runs = {question: ModelRun.from_stored(run) for question, run in found["learned"].items()}
    case.referred, case.refused = found["referred"], found["refused"]
    case.verdicts = {name: Verdict(*verdict) for name, verdict in found["verdicts"].items()}
    unpack_briefs(case, found)
    for name in case.trace_values.keys() - found["lossy"]:
        case.facts[name] = plan.steps[name].returns.restore(case.trace_values[name])
    if "course" in found:
        case.course, case.answers = Course.from_stored(found["course"]), found["answers"]
        case.pending_links = [(stage, payload.encode()) for stage, payload in found["links"]]
        case.injected_values = found["injected"] | failures_from_text(found["injected_failures"])
        for name, answer in case.answers.items():
            give_as_fact(plan, case, name, answer["value"])
    if found["lossy"]:
        evaluate(plan, tuple(found["lossy"]), [case])  # they are pure, so they give the same results
    return case


def recorded_results(plan: Plan, values: dict[str, Any], failed: dict[str, Failure]) -> dict[str, Any]:
    """The results of a case that running its parts again could not give: recorded values, and timeouts."""
    given = {name: values[name] for name in plan.recorded & values.keys()}
    for name, failure in failed.items():
        if name in plan.recorded or failure.is_timeout:
            given[name] = failure
    return given


class Identity(NamedTuple):
    case: str
    event_id: str
    key: str
    is_awaited: bool
    """Whether an aggregate waits for its answers."""
    ticket: str | None
    token: str | None
    """That of the revision that it is making."""


def identity(case: Case | bytes) -> Identity:
    """It does not unpack the case, which would run the app's code."""
    if not isinstance(case, bytes):
        named, is_awaited, course = (case.id, case.event_id, case.key), bool(case.awaited), case.course or Course()
    else:
        found = parse(case)
        named, is_awaited, course = found["case"][:3], "awaited" in found, Course.from_stored(found.get("course", {}))
    return Identity(*named, is_awaited, course.ticket, course.revises["token"] if course.revises else None)


def canary_of(case: Case | bytes) -> CanaryMark | None:
    if not isinstance(case, bytes):
        return case.canary
    mark: CanaryMark | None = parse(case).get("canary") if b'"canary"' in case else None  # most need not be parsed
    return mark


def ticket_of(case: Case | bytes) -> str | None:
    if isinstance(case, bytes) and b'"ticket"' not in case:  # most need not be parsed
        return None
    return identity(case).ticket


def _survives_json(plan: Plan, case: Case, name: str) -> bool:
    """Whether a part's result can be restored exactly from its value in the trace."""
    value, step = case.facts[name], plan.steps[name]
    if step.part.recorded and name not in case.fallback_used:
        return True  # that was checked when it was recorded
    if type(value) in AS_IS and type(value) is step.returns.hint:
        return True
    try:
        return repr(step.returns.restore(case.trace_values[name])) == repr(value)  # == would take 1 for True
    except ValueError:
        return False
