"""Small apps for the tests of the logic."""

from inspect import Parameter, Signature
from textwrap import dedent
from typing import Literal

from pydantic import BaseModel

from vouchline import App

Outcome = Literal["refund", "inspect", "decline"]
ORDER = {"id": "o1", "amount": 40}


class Order(BaseModel):
    id: str
    amount: int
    age: int = 30
    note: str | None = None
    items: list[dict[str, int]] = [{"price": 1}]


def shop(type=Outcome, **options):
    """An app of orders, and its one question."""
    app = App("shop", Order)
    return app, app.question("outcome", type, **options)


def part(name, result, reads=(), calls=None):
    """A function that returns `result`, or raises it, and notes its name in `calls`."""

    def function(*_):
        if calls is not None:
            calls.append(name)
        if isinstance(result, BaseException):
            raise result
        return result

    function.__name__ = name
    function.__signature__ = Signature([Parameter(read, Parameter.POSITIONAL_ONLY) for read in reads])
    return function


def declared(source):
    """The app of `shop()` with the declarations in `source`."""
    app, outcome = shop()
    exec(dedent(source), {"app": app, "outcome": outcome, "Literal": Literal})
    return app


def outcome_of(app, **fields):
    """The answer to one order, once its trace has replayed."""
    decision = app.decide(ORDER | fields)
    assert (finding := app.replay(decision.trace)).ok, finding
    return decision["outcome"]
