"""Grounds a program once, so that it can be solved any number of times before a deadline."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import clingo
from clingo import MessageCode, Observer, Symbol, ast

from vouchline.processors.solving.program import LARGEST, Program, ProgramError

_SILENT_LOSSES = (MessageCode.AtomUndefined, MessageCode.OperationUndefined)
"""The warnings after which clingo goes on without a rule, as for a misspelt predicate or a division by zero."""

_QUICK_CONFLICTS = 500
"""The bound on a first, synchronous search. Most end within it, in less time than starting a thread takes."""


class _Model(NamedTuple):
    atoms: list[Symbol]
    cost: list[int]


class SearchResult(NamedTuple):
    """What one search found."""

    model: list[Symbol] | None
    """The true atoms of the best model, or None if no model was found."""
    cost: list[int]
    finished: bool
    """Whether the search was complete: it proved that there is no model, or none that costs less."""
    core: list[int]
    """If there is no model, assumptions that cannot all hold."""
    paused: bool = False
    """Whether it ran out of patience, with time left."""

    @property
    def impossible(self) -> bool:
        """Whether it was proved that there is no model."""
        return self.model is None and self.finished


class GroundProgram:
    """The ground form of some `statements` of a program, with extra trusted `text` and `facts`.

    `losses` holds clingo's warnings of rules that it dropped. Raises `ProgramError` if clingo refuses the program.
    """

    def __init__(
        self,
        program: Program,
        statements: Iterable[ast.AST],
        text: str,
        facts: Sequence[Symbol],
        deadline: float,
        observer: Observer | None = None,
    ) -> None:
        messages: list[tuple[MessageCode, str]] = []
        options = ["--heuristic=Domain"] if program.has_heuristics else []  # any other ignores `#heuristic`
        self.control = clingo.Control(options, logger=lambda *message: messages.append(message), message_limit=1000)
        self.control.enable_cleanup = False  # atoms that a search shows to be false are still asked about
        self.deadline = deadline
        if observer:
            self.control.register_observer(observer)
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
            _raise_if_overflow(error)
            errors = [message for code, message in messages if code is MessageCode.RuntimeError]
            raise ProgramError("syntax", program.explained(errors or [str(error)])) from None
        self.losses = [message for code, message in messages if code in _SILENT_LOSSES]

    def atoms(self, name: str, arity: int) -> dict[Symbol, int]:
        """The atoms of a predicate that could be true, each with its solver literal."""
        return {
            atom.symbol: atom.literal for atom in self.control.symbolic_atoms.by_signature(name, arity) if atom.literal
        }

    def solve(
        self, assumptions: Sequence[int] = (), optimise: str = "ignore", read: bool = False, patience: int | None = None
    ) -> SearchResult:
        """Search for a model under `assumptions`, until the deadline at the latest.

        `optimise` is clasp's `--opt-mode`. Without `read`, a model that is found is returned as an empty list.
        With `patience`, a search that found no model at first also ends after so many conflicts, and is `paused`.
        """
        latest: _Model | None = None
        core: list[int] = []

        def keep(model: clingo.Model) -> None:
            nonlocal latest
            latest = _Model(list(model.symbols(atoms=True)) if read else [], model.cost)

        options: Any = self.control.configuration.solve
        options.opt_mode = optimise
        options.solve_limit = str(_QUICK_CONFLICTS)
        try:
            result = self.control.solve(assumptions, on_model=keep, on_core=core.extend)
        except RuntimeError as error:
            _raise_if_overflow(error)
            raise
        best, latest = self._with_true_cost(latest), None
        may_improve = best is None or (optimise == "opt" and best.cost)
        may_pause = bool(patience and best is None)
        if may_improve and not result.exhausted:
            options.solve_limit = str(patience) if may_pause else "umax"
            with self.control.solve(assumptions, on_model=keep, on_core=core.extend, async_=True) as handle:
                if not handle.wait(max(self.deadline - time.monotonic(), 0.001)):
                    handle.cancel()
                result = handle.get()
                if result.unsatisfiable:
                    core[:] = handle.core()
            # The second search starts afresh, so it may have been stopped at a worse model than the first.
            best = min(filter(None, (best, self._with_true_cost(latest))), key=lambda model: model.cost, default=None)
        finished = result.exhausted and not result.interrupted
        paused = may_pause and not (result.exhausted or result.interrupted)
        if best is None:
            return SearchResult(None, [], finished, core, paused)
        return SearchResult(best.atoms, best.cost, finished, core, paused and bool(best.cost))

    def _with_true_cost(self, last: _Model | None) -> _Model | None:
        """A model's own `cost` is cut to 32 bits. The search's statistics have the whole cost of its last model."""
        if not (last and last.cost):
            return last
        return last._replace(cost=list(map(int, self.control.statistics["summary"]["costs"])))


def _raise_if_overflow(error: RuntimeError) -> None:
    if re.search("Integer overflow|weight too large", str(error)):
        problem = f"the weights of a #sum, #minimize or #maximize can overflow, as clingo's numbers end at {LARGEST}"
        raise ProgramError("undefined", f"{problem}; use a larger unit") from None
