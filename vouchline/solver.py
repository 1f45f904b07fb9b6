"""The ready app that solves problems, `vouchline.solver:app`, and the call that asks it."""

import os
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, model_validator

from vouchline.processors.app.app import App
from vouchline.processors.cases.reasons import ModelGaveNoAnswer, SlowPathFailed, read_reason
from vouchline.processors.llm.decider import LLM
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import Decision
from vouchline.schemas.solutions import Solution
from vouchline.schemas.stable_names import stable_name

if TYPE_CHECKING:
    from vouchline.streams.client.client import Client


@stable_name("Problem", by_value=True)
class Problem(BaseModel):
    id: str
    text: str = ""
    program: str = ""
    """In place of a text."""
    unique: bool = False
    follows: str = ""
    """The id of the problem whose questions this text answers."""

    @model_validator(mode="after")
    @stable_name("Problem._complete")
    def _complete(self) -> Self:
        if bool(self.text.strip()) == bool(self.program.strip()):
            raise ValueError("give either a text or a program")
        self.follows = self.follows or self.id
        return self


def writer(model: str, url: str | None = None) -> LLM:
    """With the time and the tokens that a program takes."""
    return LLM(model, url=url, timeout=120, max_tokens=8192, logprobs=False)


def solver(llm: LLM | None = None, *, output: Literal["json", "avro"] = "json", **options: Any) -> App:
    """`output` is that of `App`, and `options` are those of `Question.solve`."""
    if llm is None and (model := os.environ.get("VOUCHLINE_MODEL")):
        llm = writer(model)
    made = App("solver", Problem, key="follows", output=output)
    made.history("earlier", of="text", within=timedelta(days=7), last=20)

    @made.fact
    @stable_name("solver.<locals>.statement")
    def statement(earlier: list[str], text: str, id: str, follows: str) -> str:
        return text if follows == id else "\n".join([*earlier, text])

    made.question("solution", Solution).solve("statement", program="program", unique="unique", using=llm, **options)
    return made


app = solver()


def solve(
    text: str = "",
    *,
    program: str = "",
    unique: bool = False,
    llm: LLM | None = None,
    client: "Client | None" = None,
    timeout: float = 900,
    **options: Any,
) -> Solution:
    """Solve a problem in words, or a program. With a `Client` of `vouchline.solver.app`, its workers do."""
    event = {"id": fresh().hex(), "text": text, "program": program, "unique": unique}
    if client is None:
        return solution_of(solver(llm, **options).decide(event))
    if llm or options:
        raise VouchlineError(f"on a broker, the workers' app sets {next(iter(options), 'the model')}")
    decision = client.ask(event, timeout=timeout)
    if decision is None:
        raise Unavailable("no worker answered; start one with `vouchline run vouchline.solver:app`")
    return solution_of(decision)


def solution_of(decision: Decision) -> Solution:
    answer = decision["solution"]
    if answer.value:
        solution: Solution = answer.value
        return solution
    reason = read_reason(answer.reasons[-1])
    message = reason.detail if isinstance(reason, SlowPathFailed | ModelGaveNoAnswer) else str(reason)
    return Solution(status="error", message=message)
