"""One ground program, solved any number of times before a deadline."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import clingo
from clingo import MessageCode, Symbol, ast

from vouchline.processors.solving.program import Failure, Program

_SILENT_LOSSES = (MessageCode.AtomUndefined, MessageCode.OperationUndefined)
_CONFLICTS = 500
"""Between two looks at the clock, at first. A thread to wait on would cost more than most solves."""


class Result(NamedTuple):
    model: list[Symbol] | None
    cost: list[int]
    finished: bool
    """With no model, that there is none. With one, that none costs less."""
    core: list[int]

    @property
    def impossible(self) -> bool:
        return self.model is None and self.finished


class Ground:
    def __init__(
        self, program: Program, statements: Iterable[ast.AST], text: str, facts: Sequence[Symbol], deadline: float
    ) -> None:
        messages: list[tuple[MessageCode, str]] = []
        self.control = clingo.Control(logger=lambda *said: messages.append(said), message_limit=1000)
        self.control.enable_cleanup = False  # atoms that a search shows to be false are still asked about
        self.deadline = deadline
        try:
            with ast.ProgramBuilder(self.control) as builder:
                for statement in statements:
                    builder.add(statement)
            self.control.add(text)
            with self.control.backend() as backend:
                for fact in facts:
                    backend.add_rule([backend.add_atom(fact)])
            self.control.ground()
        except RuntimeError as error:
            errors = [message for code, message in messages if code is MessageCode.RuntimeError]
            raise Failure("syntax", program.explained(errors or [str(error)])) from None
        self.losses = [message for code, message in messages if code in _SILENT_LOSSES]

    def atoms(self, name: str, arity: int) -> dict[Symbol, int]:
        """Those that could be true, with their literals."""
        return {
            atom.symbol: atom.literal for atom in self.control.symbolic_atoms.by_signature(name, arity) if atom.literal
        }

    def solve(self, assumptions: Sequence[int] = (), optimise: str = "ignore", read: bool = False) -> Result:
        """`optimise` is clasp's mode. The model is empty unless it is to be `read`."""
        found: list[tuple[list[Symbol], list[int]]] = []
        core: list[int] = []

        def keep(model: clingo.Model) -> None:
            found[:] = [(list(model.symbols(atoms=True)) if read else [], model.cost)]

        options = self.control.configuration.solve
        options.opt_mode, options.solve_limit = optimise, str(_CONFLICTS)  # type: ignore[union-attr]
        result = self.control.solve(assumptions, on_model=keep, on_core=core.extend)
        if not (result.exhausted or (found and not (optimise == "opt" and found[0][1]))):
            options.solve_limit = "umax"  # type: ignore[union-attr]
            earlier = found[:]
            with self.control.solve(assumptions, on_model=keep, on_core=core.extend, async_=True) as handle:
                if not handle.wait(max(self.deadline - time.monotonic(), 0.001)):
                    handle.cancel()
                result = handle.get()
                if result.unsatisfiable:
                    core[:] = handle.core()
            found[:] = sorted(earlier + found, key=lambda model: model[1])[:1]
        model, cost = found[0] if found else (None, [])
        return Result(model, cost, result.exhausted and not result.interrupted, core)
