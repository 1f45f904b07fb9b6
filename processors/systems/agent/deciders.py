"""The agent's deciders. The fast one works back from the goal; the slow one searches for a plan, or else explores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task
from vouchline.processors.systems.agent.model import LIKELY, ActionModel, ActionRule
from vouchline.processors.systems.agent.outcomes import Conditions, conditions, is_set
from vouchline.schemas.knowledge import ANY
from vouchline.schemas.values import parse

READS = ("state", "actions", "wanted", "closed", "risk_left", "model")
MAX_STATES = 5000
MAX_PLAN = 100
_DISCOUNT = 0.8  # the share of a try's worth that is left after each step on the way to it


class Situation:
    """All that the deciders know of one step. It is read from the row, as in a worker they see nothing else."""

    def __init__(self, row: Row) -> None:
        facts = {name: parse(row[name].encode()) for name in READS if name != "risk_left"}
        model = ActionModel.unpacked(facts["model"])
        closed = facts["closed"]
        self.state = conditions(facts["state"])
        self.goal = conditions(facts["wanted"])
        self.offered = set(facts["actions"])
        self.risk_left = row["risk_left"]
        self.rules = {
            action: model[action]
            for action in sorted({*self.offered, *model.rules})
            if not (action in closed or ANY in closed or model[action].harms)
        }
        """Of the actions that may be tried."""
        self.useful = {action: rule for action, rule in self.rules.items() if rule.gives}
        """Of those that are known to change something."""

    def allows(self, action: str, state: Conditions, most: float = LIKELY) -> bool:
        """Whether an action's risk in a state is at `most` this, and within the budget. Here, it must be on offer."""
        risk = self.rules[action].risk(state)
        affordable = self.risk_left is None or risk <= self.risk_left
        return risk <= most and risk < 1 and affordable and (state != self.state or action in self.offered)


def _towards(situation: Situation, state: Conditions, wanted: Conditions, tried: set[str]) -> str | None:
    """The next action towards the `wanted` conditions, found by working back from one that is unmet.

    A feature that is not set yet comes first: one that has another value, such as a place, is soon changed again.
    """
    set_features = {feature for feature, value in state if is_set((feature, value))}
    unmet = min(wanted - state, key=lambda condition: (condition[0] in set_features, condition))
    for action, rule in situation.useful.items():
        if unmet in rule.gives and action not in tried:
            tried.add(action)
            if situation.allows(action, state):
                return action
            if not rule.needs <= state and (first := _towards(situation, state, rule.needs, tried)):
                return first
    return None


def habit(situation: Situation) -> Proposal:
    """The fast decider. It acts only if, by the model, going on in the same way reaches the goal."""
    state = situation.state
    plan: list[str] = []
    while not situation.goal <= state and len(plan) < MAX_PLAN:
        action = _towards(situation, state, situation.goal, set())
        if not action:
            break
        state = situation.rules[action].after(state)
        plan.append(action)
    return _following(situation, plan) if plan and situation.goal <= state else _declined("it predicts no success")


def search(situation: Situation) -> Proposal:
    """The slow decider. It follows the shortest plan, or with none heads for the try that is most worth making."""
    reachable = []
    for state, way in _reachable(situation):
        if way and situation.goal <= state:
            return _following(situation, way)
        reachable.append((state, way))
    plan = _way_to_explore(situation, reachable)
    if plan:
        return _first_of(situation, plan, why=f"it has no plan, and explores {plan[-1]}")
    if situation.risk_left is None:
        return _declined("it has no plan, and nothing to try")
    return _declined(
        f"it has no plan, and nothing to try within the {situation.risk_left:.2g} that is left of the risk budget"
    )


def _way_to_explore(situation: Situation, reachable: Sequence[tuple[Conditions, list[str]]]) -> list[str]:
    """The actions that lead to the best try, and then that try. Empty if nothing is worth trying."""
    worths = {action: _worth(rule) for action, rule in situation.rules.items()}
    best = 0.0
    plan: list[str] = []
    for state, way in reachable:
        for action, worth in worths.items():
            value = worth(state) * _DISCOUNT ** len(way)
            if value > best and situation.allows(action, state, most=1):
                best, plan = value, [*way, action]
    return plan


def _reachable(situation: Situation) -> Iterator[tuple[Conditions, list[str]]]:
    """The states that are predicted to be reachable, the nearest first, each with the actions that lead to it."""
    ways: dict[Conditions, list[str]] = {situation.state: []}
    queue = [situation.state]
    for state in queue:
        yield state, ways[state]
        for action, rule in situation.useful.items():
            moves = len(ways) < MAX_STATES and rule.needs <= state and not rule.gives <= state
            if moves and situation.allows(action, state):
                after = rule.after(state)
                if after not in ways:
                    ways[after] = [*ways[state], action]
                    queue.append(after)


def _worth(rule: ActionRule) -> Callable[[Conditions], float]:
    """How much there is to learn from trying an action, as a function of the state."""
    always = rule.always

    def if_it_has_worked(state: Conditions) -> float:
        if always is not None and always <= state:
            return 0.0
        return 1e-6 if rule.needs <= state else 1e-4  # `needs` may prove too strict

    def if_only_refused(state: Conditions) -> float:
        """It is best tried where much is set that its refusals lacked."""
        return 1e-3 + min(sum(map(is_set, state - refused)) for refused in rule.refused)

    if always is not None:
        return if_it_has_worked
    return if_only_refused if rule.refused else lambda _: 1000.0  # an untried action comes before all others


def _following(situation: Situation, plan: list[str]) -> Proposal:
    return _first_of(situation, plan, why=f"its plan is {', '.join(plan)}")


def _first_of(situation: Situation, plan: list[str], why: str) -> Proposal:
    return Proposal(plan[0], 1 - situation.rules[plan[0]].risk(situation.state), why=why)


def _declined(why: str) -> Proposal:
    return Proposal(failure=Objection("declined", why))


@dataclass(frozen=True)
class Chooser:
    """A decider that applies a function to each step's situation."""

    fingerprint: str
    choose: Callable[[Situation], Proposal]

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [self.choose(Situation(row)) for row in rows]


HABIT = Chooser("habit:1", habit)
SEARCH = Chooser("search:1", search)
