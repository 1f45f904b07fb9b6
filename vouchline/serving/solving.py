"""What the HTTP and MCP interfaces can ask of the solver."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vouchline.processors.audit import explain
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.solving.commentary import commentary
from vouchline.processors.solving.examples import EXAMPLES
from vouchline.processors.solving.settings import MAX_SECONDS, PREDICATE, Settings
from vouchline.processors.solving.solver import Solver
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import InvalidEvent, Unavailable
from vouchline.schemas.records import Decision
from vouchline.schemas.values import dump, plain, show
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import Backend, Conflict, NotFound
from vouchline.sinks.render.solution import page, score
from vouchline.sinks.render.solution_order import in_order
from vouchline.solver import REMEMBERED, row_of, solution_of, solver_of

_LAG_SECONDS = 3
"""How long a decision that another server has seen may take to show in this one's index."""


class Choices(BaseModel):
    """What a request may have beside the fields of a `Problem`. They become part of its text or program."""

    model_config = ConfigDict(strict=True)

    answers: dict[str, str] = Field({}, description="With a text: each question that it asked, with your answer.")
    decides: str | None = Field(
        None, pattern=f"^{PREDICATE}$", description="The predicate that holds a program's result, such as works/2."
    )
    seconds: float | None = Field(None, gt=0, le=MAX_SECONDS, description="The time for each program.")


@dataclass(frozen=True)
class Solving:
    """Operations on the solver's `backend`. They return JSON, and raise `VouchlineError` for a bad request."""

    backend: Backend

    @property
    def _solver(self) -> Solver:
        return solver_of(self.backend.app)

    def offer(self) -> JsonRecord:
        """Examples to start from, and what a problem may choose. Only the workers know whether they have a model."""
        solver = self._solver
        return {
            "examples": [one._asdict() for one in EXAMPLES],
            "has_model": None if self.backend.on_kafka else solver.chat is not None,
            "decides": solver.decides,
            "seconds": solver.seconds,
            "max_seconds": max(solver.max_seconds or 0, solver.seconds),
        }

    async def solve(self, request: dict[str, Any], wait: float) -> tuple[str, JsonRecord | None]:
        """Send a problem to the solver. Returns its new id, and its result if that comes within `wait` seconds."""
        event = self._event(request) | {"id": fresh().hex()}
        if (follows := event.get("follows")) and isinstance(follows, str):
            event["follows"] = await self._first_problem(follows)
        sent, decision = await self.backend.ask(dump(event), wait)
        return sent.id, await asyncio.to_thread(self._result, event, decision) if decision else None

    def _event(self, request: dict[str, Any]) -> dict[str, Any]:
        """A request as a `Problem`, which the app checks further."""
        try:
            chosen = Choices.model_validate(request)
        except ValidationError as error:
            fault = error.errors()[0]
            why = "give a predicate and its arity, such as works/2" if fault["loc"][0] == "decides" else fault["msg"]
            raise InvalidEvent(f"{fault['loc'][0]}: {why}") from None
        event = {name: value for name, value in request.items() if name not in Choices.model_fields}
        given = [name for name in ("text", "program") if isinstance(event.get(name), str) and event[name].strip()]
        if len(given) != 1:
            return event
        (field,) = given
        if chosen.answers and field != "text":
            raise InvalidEvent("answers go with the text of their problem")
        settings = Settings(chosen.decides, chosen.seconds)
        if any(settings) and not self._solver.max_seconds:
            raise InvalidEvent("this solver lets no problem choose its seconds or decides")
        answers = (f"{question} {answer}" for question, answer in chosen.answers.items())
        event[field] = settings.added_to("\n".join([event[field], *answers]))
        try:
            self._solver.settings(row_of({field: event[field]}))
        except ValueError as error:
            raise InvalidEvent(str(error)) from None
        return event

    async def _first_problem(self, id: str) -> str:
        """The id that the solver keeps a problem under, given its own or that of an answer to it.

        Raises if the solver no longer has the problem, since the model would then get an answer alone.
        """
        first = id
        decision = await self._decision_of(id)
        if decision:
            opening = read_chain(await asyncio.to_thread(self.backend.trace, decision["case"]))[0]
            first = opening.values()["event"].get("follows") or id
        if first != id:
            decision = await self._decision_of(first)
        remedy = "send its whole text again, with your answers in `answers`"
        if decision is None:
            raise NotFound(f"the solver does not have the problem {show(first)}, as after a restart; {remedy}")
        if datetime.now(UTC) - datetime.fromisoformat(decision["at"]) >= REMEMBERED:
            raise Conflict(f"the problem {show(first)} is over {REMEMBERED.days} days old; {remedy}")
        return first

    async def _decision_of(self, id: str) -> JsonRecord | None:
        deadline = time.monotonic() + (_LAG_SECONDS if self.backend.on_kafka else 0)
        while not (found := self.backend.index.with_id(id)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if not found and (problem := self.backend.unready()):
            raise Unavailable(problem)
        return found[0] if found else None

    def _result(self, event: dict[str, Any], decision: JsonRecord) -> JsonRecord:
        """The solution in a decision, with its commentary, each attempt of the model, and a drawing with no script."""
        solution = solution_of(Decision.of(decision, self.backend.app.plan.types))
        said = commentary(self._solver, row_of(event), solution)
        solution = in_order(solution)
        rounds = explain.explain(self.backend.trace(decision["case"])).models["solution"]["rounds"]
        attempts = [
            {"objection": one["objection"], "draft": (one["proposal"]["value"] or {}).get("draft")} for one in rounds
        ]
        return {
            "id": decision["id"],
            "case": decision["case"],
            **plain(solution),
            "score": score(solution, said),
            "objectives": [one._asdict() for one in said.objectives],
            "counting": said.counting,
            "listing": said.listing,
            "rounds": attempts,
            "drawing": page(solution, said),
        }
