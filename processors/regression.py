"""Regression cases: an event with the answers that it must get. They run with no broker."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from vouchline.processors.app import App
from vouchline.processors.case import Missing
from vouchline.processors.changes.rerun import Rerun
from vouchline.processors.extraction import event_in
from vouchline.processors.handover import recorded_results
from vouchline.processors.learning.live import Live
from vouchline.processors.pipeline import SLOW_STAGES, STAGES
from vouchline.processors.state import Memory
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.masks import MASK
from vouchline.schemas.strictness import describe, json_name, read_object
from vouchline.schemas.values import dump, now, parse, show

ABSTAIN = "abstain"
"""In a spreadsheet, where an empty cell expects nothing."""


class Expectation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    event: dict[str, Any]
    expect: dict[str, Any]
    """By question; null is an abstention."""
    because: list[str] = []
    """Each must stand in one of the reasons."""
    given: dict[str, Any] | None = None
    """Results of recorded parts and histories. A case that has this stands alone; the others are one stream."""
    failed: dict[str, str] = {}
    """Why such parts gave no result."""


class Regression:
    def __init__(self, app: App) -> None:
        self._app, self._pipeline, self._plan, self._memory = app, app._pipeline, app._pipeline.plan, Memory()
        self._asked = [name for name in self._plan.types if name not in self._plan.fields]

    @property
    def columns(self) -> type[BaseModel]:
        fields: dict[str, Any] = dict.fromkeys(self._asked, (str, None))
        return create_model("Case", __base__=self._app.model, **fields)

    def read(self, row: bytes) -> Expectation:
        """An `Expectation`, or a flat row: the event's fields, and a column for each question."""
        data = read_object(row)
        if "expect" not in data:
            told = {name: data.pop(name) for name in self._asked if name in data}
            abstains = {
                name for name in told if told[name] == ABSTAIN and ABSTAIN not in self._plan.types[name].options
            }
            data = {"event": data, "expect": told | dict.fromkeys(abstains)}
        try:
            case = Expectation.model_validate(data)
            if unknown := case.expect.keys() - self._plan.types.keys():
                raise ValueError(f"the app has no question {show(min(unknown))}")
            if not case.expect:
                raise ValueError(f"it expects nothing; name one of {', '.join(self._plan.types)}")
            if unknown := {*(case.given or ()), *case.failed} - self._plan.steps.keys():
                raise ValueError(f"it gives {show(min(unknown))}, which is no part of the app")
            case.expect = {name: self._answer(name, value) for name, value in case.expect.items()}
        except ValueError as error:
            raise InvalidEvent(describe(error) if isinstance(error, ValidationError) else str(error)) from None
        return case

    def _answer(self, question: str, value: Any) -> Any:
        kind = self._plan.types[question]
        listed = kind.name == "labels" and isinstance(value, str)
        return None if value is None else kind.read(json.loads(value) if listed else value)

    def run(self, row: bytes) -> tuple[str, list[str]]:
        """A case's name, and how it fails."""
        case = self.read(row)
        return case.name, list(self.failures(case))

    def failures(self, expected: Expectation) -> Iterator[str]:
        pipeline, memory = self._pipeline, self._memory if expected.given is None else Memory()
        event = pipeline.reader.read(dump(expected.event), expected.name or "case", now())
        if event is None:
            raise InvalidEvent("its envelope reports a deletion")
        case, live = pipeline.open(event, "0-case", memory), Live(self._app._models, memory)
        case.given |= (expected.given or {}) | {name: Missing(why) for name, why in expected.failed.items()}
        pipeline.run([case], STAGES, live)
        pipeline.run([case] * case.referred, SLOW_STAGES, live)
        for question, wanted in expected.expect.items():
            value, reasons = case.answers[question]["value"], case.answers[question]["reasons"]
            if dump(value) != dump(wanted):
                yield f"{question} is {_said(value)}, and should be {_said(wanted)} ({'; '.join(reasons)})"
        reasons = [reason for answer in case.answers.values() for reason in answer["reasons"]]
        yield from (f"no reason has {show(text)}" for text in expected.because if not any(text in r for r in reasons))

    def of_stored(self, trace: Trace, unmasked: bool) -> tuple[Expectation, str, bool]:
        """The case that pins a stored decision, the path that it took, and whether it may be shown."""
        stored, plan = Rerun(self._pipeline, self._app._models, trace), self._plan
        event, opening = parse(event_in(stored.entries[0].payload or b"")), stored.payloads[0]
        recorded = recorded_results(plan, opening["facts"], opening.get("failed", {}))
        # What a model made of it depends on its gate and its lessons, and a limit on the other cases.
        settled = [q.name for q in plan.questions if q.name in stored.answers and not q.capacity]
        settled = [name for name in settled if name not in stored.payloads[1].get("models", ())]
        case = Expectation(
            name=opening["id"],
            event=event,
            expect={name: stored.answers[name]["value"] for name in settled},
            given={name: value for name, value in recorded.items() if not isinstance(value, Missing)},
            failed={name: value.why for name, value in recorded.items() if isinstance(value, Missing)},
        )
        checks = {name: value for name, value in stored.results.items() if type(value) is bool}
        options = {name: value for name, value in case.expect.items() if plan.types[name].options or value is None}
        return (
            case,
            dump([options, checks, sorted(opening.get("failed", ()))]).decode(),
            unmasked or not plan.mask.names or self._mask(case),
        )

    def _mask(self, case: Expectation) -> bool:
        """Whether it still stands with its sensitive values masked, or else left out."""
        event, mask, hidden = case.event, self._plan.mask, self._pipeline.reader.hidden
        given = case.given or {}
        facts = event | given | {name: event[alias] for name, alias in self._aliases() if alias in event}
        rest = mask.within(facts, {name: value for name, value in event.items() if name not in hidden})
        case.given = mask.over(facts, given)
        for stand_ins in (dict.fromkeys(hidden & event.keys(), MASK), {}):
            case.event = rest | stand_ins
            with suppress(InvalidEvent):
                if not any(self.failures(case)):
                    return True
        return False

    def _aliases(self) -> Iterator[tuple[str, str]]:
        return ((name, json_name(name, field)) for name, field in self._app.model.model_fields.items())


def _said(value: Any) -> str:
    return "an abstention" if value is None else show(value)
