"""Chooses demonstrations with DSPy's random search, and tests on other examples whether they help.

The examples are dealt into three sets. Demonstrations are drawn from the first. DSPy compares its candidates on the
second. The best of several looks better there than it is, so it must then beat the plain prompt on the third.
"""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from typing import Any, NamedTuple

from vouchline.processors.llm.chat import DEFAULT_CALLS, load_dspy, quoted
from vouchline.processors.llm.decider import LLM
from vouchline.processors.llm.demonstrations_prompt import Demonstration, showing
from vouchline.processors.protocols.decider import Proposal, Row, Spent, Task
from vouchline.processors.protocols.proposals import is_right, propose_safely, record_of
from vouchline.processors.quoting.prompt_injection import without_instructions
from vouchline.schemas.masks import MASK
from vouchline.schemas.values import clip, dump, plain, texts_in

FEWEST_CALLS = 60
LONGEST = 2000
"""The most characters of JSON in one demonstration."""

_SIGNIFICANCE = 0.05
_FEWEST_TO_TEST = 5  # with fewer, a sign test cannot reach that significance
_RANDOM_CANDIDATES = 2
_CANDIDATES = _RANDOM_CANDIDATES + 3  # DSPy adds the plain prompt, labels alone, and a bootstrap in the given order
_TO_BOOTSTRAP, _TO_COMPARE, _TO_TEST = 0.1, 0.5, 0.4  # shares of the calls
_POOL_PER_DEMONSTRATION = 10
_CALLS_AT_ONCE = 8


class Findings(NamedTuple):
    """What a search found and cost. The field names are stored in model files."""

    model: str
    most_calls: int
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    steering: int = 0
    """The examples that were passed over, as they read like instructions."""
    unfit: int = 0
    """Those passed over as too long, or as their answer has a sensitive value."""
    tested: int = 0
    """The examples on which the best candidate was compared with the plain prompt."""
    right_with: int = 0
    right_without: int = 0
    problem: str = ""
    """Why no candidate was tested, if none was."""
    failures: int = 0
    """The prompts to which the server gave no reply."""
    failure: str = ""
    """The last cause of that."""


class _Example(NamedTuple):
    row: Row
    answer: Any


class _Sets(NamedTuple):
    pool: list[_Example]
    comparing: list[_Example]
    testing: list[_Example]


def search(
    llm: LLM, task: Task, rows: Sequence[Row], answers: Sequence[Any], count: int, calls: int
) -> tuple[list[Demonstration], Findings]:
    """Up to `count` demonstrations, or none if they do not help. It makes at most `calls` calls."""
    distinct = {dump(row): _Example(row, answer) for row, answer in zip(rows, answers, strict=True)}
    sets, found = _deal(list(distinct.values()), count, Findings(llm.chat.model, calls))
    if len(sets.testing) < _FEWEST_TO_TEST:
        return [], found._replace(problem=f"{len(distinct):,} different examples are too few")
    if not sets.pool:
        return [], found._replace(problem="no example may be shown")

    model = _MeteredModel(llm, task, calls)
    best = _best_candidate(model, sets, count, int(calls * _TO_BOOTSTRAP))
    pairs = _compare(model, best, sets.testing) if best else []
    problem = ""
    if not model.has_answered:
        problem = "it gave no answer"
    elif not best:
        problem = "no set of them did better than the plain prompt"
    found = found._replace(
        calls=model.spent.calls,
        tokens=model.spent.tokens,
        cost=round(model.spent.cost, 9),
        tested=len(pairs),
        right_with=sum(shown for shown, _ in pairs),
        right_without=sum(bare for _, bare in pairs),
        problem=problem,
        failures=model.failures,
        failure=clip(model.last_failure),
    )
    return best if _helps(pairs) else [], found


def _deal(examples: list[_Example], count: int, found: Findings) -> tuple[_Sets, Findings]:
    """Deal the examples in turn until each set is full. One that may not be shown can still serve in a test."""
    sets = _Sets([], [], [])
    calls = found.most_calls
    sizes = count * _POOL_PER_DEMONSTRATION, int(calls * _TO_COMPARE) // _CANDIDATES, int(calls * _TO_TEST) // 2
    for example in examples:
        unfilled = [one for one, size in zip(sets, sizes, strict=True) if len(one) < size]
        if not unfilled:
            break
        destination = min(unfilled, key=len)
        if destination is sets.pool and (flaw := _flaw(example.row, example.answer)):
            found = found._replace(**{flaw: getattr(found, flaw) + 1})
            destination = min((one for one in unfilled if one is not sets.pool), key=len, default=[])
        destination.append(example)
    return sets, found


def _flaw(row: Row, answer: Any) -> str | None:
    """Why this may be no demonstration, as the field of `Findings` that counts it."""
    if len(dump([row, answer]).decode()) > LONGEST or MASK in quoted(answer):
        return "unfit"
    return "steering" if any(without_instructions(text) != text for text in texts_in([row, answer])) else None


class _MeteredModel:
    """Asks the model within a number of calls, and about each prompt only once. Threads can share it."""

    def __init__(self, llm: LLM, task: Task, calls: int) -> None:
        self.task = task
        self.spent = Spent()
        self.has_answered = False
        self.last_failure = ""
        self._llm = llm
        self._calls = calls
        self._reserved = 0
        self.failures = 0
        self._known: dict[bytes, Proposal] = {}
        self._lock = threading.Condition()

    @property
    def _left(self) -> int:
        return self._calls - self.spent.calls - self._reserved

    def ask(self, demonstrations: Sequence[Demonstration], row: Row) -> Proposal | None:
        """None if no call is left, or if the server has done nothing but fail."""
        prompt = dump([demonstrations, row])
        with self._lock:
            if prompt in self._known:
                return self._known[prompt]
            self._lock.wait_for(lambda: self._left >= DEFAULT_CALLS or not self._reserved)
            reserved = min(DEFAULT_CALLS, self._left)
            if reserved <= 0 or (self.failures >= _CALLS_AT_ONCE and not self.has_answered):
                return None
            self._reserved += reserved
        task = replace(self.task, allowance=Spent(reserved, cost=math.inf, seconds=self._llm.timeout))
        proposal = propose_safely(showing(self._llm, demonstrations), task, [row])[0].proposal
        with self._lock:
            self._reserved -= reserved
            self._lock.notify_all()
            self.spent += proposal.spent
            self._known[prompt] = proposal
            if proposal.failure and _is_unavailable(proposal):
                self.failures += 1
                self.last_failure = proposal.failure.detail
            else:
                self.has_answered = True
        return proposal

    def is_right(self, proposal: Proposal | None, answer: Any) -> bool:
        kind = self.task.kind
        if proposal is None or not all(quote.end for quote in proposal.evidence):  # a quote that the text lacks
            return False
        return is_right(kind, record_of(proposal, ""), kind.read(answer))


def _is_unavailable(proposal: Proposal) -> bool:
    return proposal.failure is not None and proposal.failure.kind == "unavailable"


def _best_candidate(model: _MeteredModel, sets: _Sets, count: int, bootstrap_calls: int) -> list[Demonstration]:
    """The demonstrations of the program that DSPy finds best. It has none if that is the plain prompt."""
    dspy, task = load_dspy(), model.task
    in_pool = {dump(example.row) for example in sets.pool}
    tries = iter(range(bootstrap_calls))

    def demonstrations_of(program: Any) -> list[Demonstration]:
        return [Demonstration(demo.case, demo.outputs) for demo in program.demos]

    class Ask(dspy.Predict):  # type: ignore[name-defined,misc]
        """Goes through our client, so that the prompts, the parsing and the costs are those of a live case."""

        def forward(self, case: Row) -> Any:
            is_over = dump(case) in in_pool and next(tries, None) is None
            proposal = None if is_over else model.ask(demonstrations_of(self), case)
            prediction = dspy.Prediction(outputs=proposal and _outputs(task, proposal), proposal=proposal)
            dspy.settings.trace.append((self, {"case": case}, {"outputs": prediction.outputs}))
            return prediction

    def metric(example: Any, prediction: Any, trace: Any = None) -> bool:
        is_shown = trace is not None  # DSPy passes a trace when it would make a demonstration of the reply
        is_correct = model.is_right(prediction.proposal, example.answer)
        return is_correct and not (is_shown and _flaw(example.case, prediction.outputs))

    def for_dspy(examples: list[_Example]) -> list[Any]:
        return [
            dspy.Example(case=row, answer=answer, outputs={"answer": _as_written(task, answer)}).with_inputs("case")
            for row, answer in examples
        ]

    # A label has no evidence and no interval. Only a right reply of the model's own can show those.
    labels_suffice = not (task.source or task.kind.is_numeric)
    optimiser_output = StringIO()  # it has no setting to keep it from printing
    with redirect_stdout(optimiser_output), redirect_stderr(optimiser_output), dspy.context(trace=[]):
        optimiser = dspy.BootstrapFewShotWithRandomSearch(
            metric,
            max_bootstrapped_demos=max(count // 2, 1) if labels_suffice else count,
            max_labeled_demos=count if labels_suffice else 0,
            num_candidate_programs=_RANDOM_CANDIDATES,
            num_threads=_CALLS_AT_ONCE,
        )
        best = optimiser.compile(Ask("case -> outputs"), trainset=for_dspy(sets.pool), valset=for_dspy(sets.comparing))
    return demonstrations_of(best)


def _outputs(task: Task, proposal: Proposal) -> dict[str, Any]:
    """The reply that gave this proposal."""
    value = plain(proposal.value)
    if task.kind.top and type(value) is list:  # the model names the best option, and its scores rank the others
        value = value[0]
    outputs = {"estimate" if task.kind.is_numeric else "answer": _as_written(task, value)}
    if task.source:
        outputs["evidence"] = [quote.text for quote in proposal.evidence]
    return outputs


def _as_written(task: Task, answer: Any) -> Any:
    """An answer as the model is to write it, which for a form is by its fields' aliases."""
    keys = {field.name: field.key for field in task.kind.fields}
    return {keys.get(name, name): value for name, value in answer.items()} if keys and type(answer) is dict else answer


def _compare(model: _MeteredModel, best: list[Demonstration], examples: list[_Example]) -> list[tuple[bool, bool]]:
    """For each example, whether the model is right with the demonstrations, and whether it is without.

    A failure of the server never counts for them. It does count against them, as they may not fit its context.
    """

    def pair(example: _Example) -> tuple[bool, bool] | None:
        bare, shown = model.ask((), example.row), model.ask(best, example.row)
        if bare is None or shown is None or _is_unavailable(bare):
            return None
        return model.is_right(shown, example.answer), model.is_right(bare, example.answer)

    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        return [one for one in pool.map(pair, examples) if one]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _helps(pairs: Sequence[tuple[bool, bool]]) -> bool:
    """A one-sided sign test on the examples that only one of the two prompts gets right."""
    won, lost = pairs.count((True, False)), pairs.count((False, True))
    as_extreme = sum(math.comb(won + lost, wins) for wins in range(won, won + lost + 1))
    return bool(as_extreme / 2 ** (won + lost) <= _SIGNIFICANCE)
