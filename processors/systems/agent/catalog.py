"""The agent's app: a step is its event, and gates, predicted refusals and the risk budget are checks on the answer."""

import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from vouchline.processors.app.app import App
from vouchline.processors.knowledge.lookups import Known
from vouchline.processors.knowledge.store import Knowledge
from vouchline.processors.systems.agent.deciders import HABIT, READS, SEARCH
from vouchline.processors.systems.agent.model import ActionModel
from vouchline.processors.systems.agent.outcomes import NAME, conditions
from vouchline.schemas.errors import Abstain, Refuse
from vouchline.schemas.knowledge import ANY
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import show


@stable_name("Step")
class AgentStep(BaseModel):
    """One step of an agent: the event for which it decides an action."""

    model_config = ConfigDict(title="Step")

    id: str
    state: dict[str, Any]
    """The environment's features, with their values."""
    actions: list[str]
    """Those on offer."""
    goal: dict[str, Any] = {}
    """The features to reach, with their values. With none, those of the goal items."""
    risk_left: float | None = None
    """What is left of the risk budget, if there is one."""


def model_in(knowledge: Knowledge) -> ActionModel:
    """What the outcomes in this knowledge show of each action."""
    return ActionModel.of(knowledge.items(NAME, kind="fact"))


def known(knowledge: Knowledge, kind: str) -> Known:
    """The goals or the gates, as a lookup records them."""
    items = knowledge.items(kind=kind)
    return {id: item.model_dump(include={"name", "about", "value", "by"}) for id, item in items.items()}


@stable_name("wanted")
def wanted(goal: dict[str, Any], goals_known: Known) -> dict[str, Any]:
    """The features to reach: the step's goal, together with the goal items."""
    merged = dict(goal)
    for item in goals_known.values():
        if merged.setdefault(item["name"], item["value"]) != item["value"]:
            raise Abstain(f"the goals for {item['name']} contradict one another; retract one")
    if not merged:
        raise Abstain("there is no goal; give goal=, or tell an item of the kind goal")
    return merged


@stable_name("closed")
def closed(gates_known: Known) -> dict[str, Any]:
    """By action that a gate closes, why."""
    return {item["about"]: item["value"] for _, item in sorted(gates_known.items())}


@stable_name("offered")
def offered(action: str, actions: list[str]) -> bool:
    return action in actions


@stable_name("not_gated")
def not_gated(action: str, closed: dict[str, Any]) -> bool:
    for about in (action, ANY):
        if about in closed:
            raise Refuse(f"a gate closes {action}: {show(closed[about])}")
    return True


@stable_name("not_predicted_to_fail")
def not_predicted_to_fail(action: str, state: dict[str, Any], model: dict[str, Any]) -> bool:
    rule = ActionModel.unpacked(model)[action]
    if rule.risk(conditions(state)) == 1:
        raise Refuse(f"outcomes predict that {action} {'does harm' if rule.harms else 'is refused here'}")
    return True


@stable_name("within_risk_budget")
def within_risk_budget(action: str, state: dict[str, Any], model: dict[str, Any], risk_left: float | None) -> bool:
    if risk_left is None:
        return True
    risk = ActionModel.unpacked(model)[action].risk(conditions(state))
    if risk > risk_left:
        raise Refuse(f"the risk of {action} is {risk:.2g}, and {risk_left:.2g} is left of the risk budget")
    return True


@stable_name("AgentApp")
class AgentApp(App):
    """The declaring half of `vouchline.agent.Agent`, which documents the arguments."""

    def __init__(self, name: str, *, using: Any = HABIT, slow: Any = SEARCH, **options: Any) -> None:
        super().__init__(name, AgentStep, **options)
        self._beside(Path(sys._getframe(1).f_globals.get("__file__") or name), options.get("fitted"))
        knowledge = self.knowledge

        @stable_name("AgentApp.__init__.<locals>.goals_known")
        def goals_known(goal: dict[str, Any]) -> Known:
            return {} if goal else known(knowledge, "goal")

        @stable_name("AgentApp.__init__.<locals>.gates_known")
        def gates_known() -> Known:
            return known(knowledge, "gate")

        @stable_name("AgentApp.__init__.<locals>.outcomes_known")
        def outcomes_known() -> Known:
            """Only their ids, by which a retraction finds this step."""
            return {id: {} for id in model_in(knowledge).rests_on}

        @stable_name("AgentApp.__init__.<locals>.model")
        def model(outcomes_known: Known) -> dict[str, Any]:
            items = knowledge.items(NAME, kind="fact")
            return ActionModel.of({id: items[id] for id in outcomes_known}).packed()

        for lookup in (goals_known, gates_known, outcomes_known, model):
            self._catalog_builder.declare("lookup", lookup, recorded=True)
        self.fact(wanted)
        self.fact(closed)
        self.action = self.question("action", str).learn(READS, min_confidence=0, using=using, slow=slow, audit=0)
        """The agent's one question."""
        for check in (offered, not_gated, not_predicted_to_fail, within_risk_budget):
            self.action.require(check)
