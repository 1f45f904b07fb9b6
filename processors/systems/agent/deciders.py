"""System 1 works back from the goal with no search. System 2 searches the model, and explores where it has no plan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task
from vouchline.processors.systems.agent.model import LIKELY, Model, Rule
from vouchline.processors.systems.agent.outcomes import Conditions, conditions, is_set
from vouchline.schemas.knowledge import ANY
from vouchline.schemas.values import parse

READS = ("state", "actions", "wanted", "closed", "risk_left", "model")
MAX_STATES, MAX_PLAN = 5000, 100
_DISCOUNT = 0.8  # what a try loses in worth with each step of the way to it


class Situation:
    """One step, from its row alone: a decider in a worker sees nothing else."""

    def __init__(self, row: Row) -> None:
        facts = {name: parse(row[name].encode()) for name in READS if name != "risk_left"}
        self.state, self.goal = conditions(facts["state"]), conditions(facts["wanted"])
        self.offered, closed = set(facts["actions"]), facts["closed"]
        model, self.risk_left = Model.unpacked(facts["model"]), row["risk_left"]
        known = sorted({*self.offered, *model.rules})
        self.rules = {one: model[one] for one in known if not (one in closed or ANY in closed or model[one].harms)}
        self.useful = {action: rule for action, rule in self.rules.items() if rule.gives}

    def allows(self, action: str, state: Conditions, most: float = LIKELY) -> bool:
        risk = self.rules[action].risk(state)
        affordable = self.risk_left is None or risk <= self.risk_left
        return risk <= most and risk < 1 and affordable and (state != self.state or action in self.offered)


def _towards(at: Situation, state: Conditions, wanted: Conditions, tried: set[str]) -> str | None:
    """What is not set yet comes first: a feature that has another value, such as a place, is soon changed again."""
    taken = {one[0] for one in state if is_set(one)}
    unmet = min(wanted - state, key=lambda one: (one[0] in taken, one))
    for action, rule in at.useful.items():
        if unmet in rule.gives and action not in tried:
            tried.add(action)
            if at.allows(action, state):
                return action
            if not rule.needs <= state and (first := _towards(at, state, rule.needs, tried)):
                return first
    return None


def habit(at: Situation) -> Proposal:
    """It acts only if, by the model, going on in the same way reaches the goal."""
    state, plan = at.state, list[str]()
    while not at.goal <= state and len(plan) < MAX_PLAN and (action := _towards(at, state, at.goal, set())):
        state = at.rules[action].after(state)
        plan.append(action)
    return _following(at, plan) if plan and at.goal <= state else _declined("it predicts no success")


def search(at: Situation) -> Proposal:
    ways = []
    for state, way in _reachable(at):
        if way and at.goal <= state:
            return _following(at, way)
        ways.append((state, way))
    best, plan = 0.0, list[str]()
    worths = {action: _worth(rule) for action, rule in at.rules.items()}
    for state, way in ways:
        for action, worth in worths.items():
            if (value := worth(state) * _DISCOUNT ** len(way)) > best and at.allows(action, state, 1):
                best, plan = value, [*way, action]
    if not plan:
        within = "" if at.risk_left is None else f" within the {at.risk_left:.2g} that is left of the risk budget"
        return _declined(f"it has no plan, and nothing to try{within}")
    return Proposal(plan[0], 1 - at.rules[plan[0]].risk(at.state), why=f"it has no plan, and explores {plan[-1]}")


def _reachable(at: Situation) -> Iterator[tuple[Conditions, list[str]]]:
    """The nearest first, each with the way to it."""
    ways: dict[Conditions, list[str]] = {at.state: []}
    for state in (queue := [at.state]):
        yield state, ways[state]
        for action, rule in at.useful.items():
            moves = len(ways) < MAX_STATES and rule.needs <= state and not rule.gives <= state
            if moves and at.allows(action, state) and (new := rule.after(state)) not in ways:
                ways[new] = [*ways[state], action]
                queue.append(new)


def _worth(rule: Rule) -> Callable[[Conditions], float]:
    """Of trying an action in a state. One that has never worked is best tried with much that its refusals lacked."""
    if (always := rule.always) is not None:
        # Where success is predicted there is least to learn; where it is not, `needs` may prove too strict.
        return lambda state: 0.0 if always <= state else 1e-6 if rule.needs <= state else 1e-4
    if not rule.refused:
        return lambda _: 1000.0
    return lambda state: 1e-3 + min(sum(map(is_set, state - refused)) for refused in rule.refused)


def _following(at: Situation, plan: list[str]) -> Proposal:
    return Proposal(plan[0], 1 - at.rules[plan[0]].risk(at.state), why=f"its plan is {', '.join(plan)}")


def _declined(why: str) -> Proposal:
    return Proposal(failure=Objection("declined", why))


@dataclass(frozen=True)
class Chooser:
    fingerprint: str
    choose: Callable[[Situation], Proposal]

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [self.choose(Situation(row)) for row in rows]


HABIT, SEARCH = Chooser("habit:1", habit), Chooser("search:1", search)
