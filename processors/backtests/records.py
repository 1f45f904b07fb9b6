"""What an earlier run of an event recorded, and how much of that still applies under another version."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from vouchline.processors.audit.payloads import PartResults, results_in
from vouchline.processors.audit.recounting import recount
from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.changes.event_changes import EventChange
from vouchline.processors.deploys.tasks import task_digests
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.protocols.proposals import ProposalRecord, failure_of
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas.source_commits import supplements_to
from vouchline.schemas.values import canonical, parse, plain


class Likeness:
    """What the catalog of an earlier `version` has in common with the present one."""

    def __init__(self, app: CompiledApp, version: str, manifest: bytes, supplements: Mapping[str, bytes]) -> None:
        then, present = parse(manifest), parse(app.manifest)
        is_same_event = then["event"] == present["event"]
        self.event_change = None if is_same_event else EventChange(app.pipeline, version, supplements)
        old, new = then["parts"], present["parts"]
        first_name = Renames.from_stored(then.get("was", {})).first_fact
        had = {first_name(name): name for name, part in old.items() if part["kind"] == "recorded parameter"}
        self.parameters = {name: had.get(app.plan.renames.first_fact(name)) for name in app.plan.parameters}
        """The name that each parameter had, or None if it is new."""
        self.parts = {name for name in old.keys() & new.keys() if old[name]["fingerprint"] == new[name]["fingerprint"]}
        self.questions = {name for name, mark in present["questions"].items() if then["questions"].get(name) == mark}
        recorded = [one["tasks"] for one in supplements_to(version, supplements) if "tasks" in one]
        self.tasks = {
            name
            for name, task in task_digests(app.plan).items()
            if (all(one.get(name) == task for one in recorded) if recorded else name in self.questions)
        }
        """The questions about which a decider would say what it said."""
        self.windows = recount(then, present).stored_as
        """The aggregates and histories that are the same, each with the name that it had."""
        if is_same_event:
            self.windows |= {name: name for name in self.parts if new[name]["kind"] == "history"}
        self.had_deadlines = _first_deadline(then) < math.inf
        self.has_the_time = _first_deadline(present) >= _first_deadline(then)
        """Whether a case may wait as long for a service. The trace does not say how long one took."""


def _first_deadline(manifest: Mapping[str, Any]) -> float:
    deadlines = (terms["deadline"]["within"] for terms in manifest.get("timing", {}).values() if "deadline" in terms)
    return float(min(deadlines, default=math.inf))


class RecordedRun:
    """One run of the stages, up to a decision or a revision."""

    def __init__(self, plan: Plan, likeness: Likeness, payloads: list[bytes]) -> None:
        self._plan = plan
        self._payloads = payloads
        self.same = likeness

    @cached_property
    def opening(self) -> dict[str, Any]:
        """The payload of its extraction."""
        payload: dict[str, Any] = parse(self._payloads[0])
        return payload

    @cached_property
    def payloads(self) -> list[dict[str, Any]]:
        return [self.opening, *map(parse, self._payloads[1:])]

    @cached_property
    def results(self) -> PartResults:
        return results_in(self.payloads)

    def entries(self, section: str, question: str) -> list[Any]:
        """What the payloads have for a question under `section`, such as "models"."""
        return [payload[section][question] for payload in self.payloads if question in payload.get(section, ())]

    def had_inputs_of(self, case: Case, names: Iterable[str]) -> bool:
        """Whether these fields, facts and answers were what they are in `case`."""
        return all(name in case.facts and self._had(case, name) for name in names)

    def _had(self, case: Case, name: str) -> bool:
        if name in self._plan.fields:
            return name not in self.other_fields
        if name in self._plan.steps:
            stored, stored_as = self.results.values, self.same.windows.get(name, name)
            value = case.trace_values.get(name, case.facts[name])
            return stored_as in stored and canonical(stored[stored_as]) == canonical(value)
        answer = self.payloads[-1].get("answers", {}).get(name)
        return bool(answer and answer["value"] == plain(case.facts[name]))

    @cached_property
    def other_fields(self) -> set[str]:
        """The fields of its event that the present model may read otherwise."""
        change = self.same.event_change
        return change.fields(event_in(self._payloads[0])) if change else set()


def is_by(decider: Any, proposal: ProposalRecord) -> bool:
    """Whether a stored proposal is this decider's. Version 0.1.0 named only the members that an ensemble asked."""
    if "within" in proposal:
        return bool(proposal["within"] == decider.fingerprint)
    if proposal["by"] == decider.fingerprint:
        return True
    members, asked = getattr(decider, "members", getattr(decider, "extractors", ())), proposal.get("parts", [proposal])
    has_tried_enough = len(asked) == len(members) if "failure" in proposal else len(asked) <= len(members)
    is_passed_on = any(one["by"] == proposal["by"] for one in asked)
    return (
        has_tried_enough
        and is_passed_on
        and all(one["by"] == member.fingerprint for one, member in zip(asked, members, strict=False))
    )


def is_unavailable(proposal: ProposalRecord) -> bool:
    failure = failure_of(proposal)
    return failure is not None and failure.kind == "unavailable"
