"""An agent that acts in an environment, one decision a step. See docs/guides/run-an-agent.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from vouchline.processors.systems.agent.catalog import AgentApp, Step, known, model_in, wanted
from vouchline.processors.systems.agent.model import Model
from vouchline.processors.systems.agent.outcomes import Outcome, conditions
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import Abstain, VouchlineError
from vouchline.schemas.records import Decision
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import plain

if TYPE_CHECKING:
    from vouchline.streams.client.client import Client

__all__ = ["Agent", "Environment", "Episode", "Result"]

State = Mapping[str, Any]
"""Features with JSON values."""


@stable_name("Result", by_value=True)
@dataclass(frozen=True)
class Result:
    state: State
    refused: bool = False
    harmed: bool = False


class Environment(Protocol):
    def reset(self) -> State: ...

    def actions(self, state: State) -> Sequence[str]: ...

    def step(self, action: str) -> Result: ...


@stable_name("Episode", by_value=True)
@dataclass
class Episode:
    status: Literal["reached", "review", "out of steps"] = "out of steps"
    """`review`: the last decision is an abstention, and its reasons say why."""
    decisions: list[Decision] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    risk: float = 0.0
    """The sum of each step's predicted chance of harm or a refusal."""

    @property
    def slow(self) -> int:
        return sum(decision["action"].by == "s2" for decision in self.decisions)

    def count(self, result: Literal["done", "refused", "harmed"]) -> int:
        return sum(outcome.result == result for outcome in self.outcomes)


@stable_name("Agent", by_value=True)
class Agent(AgentApp):
    """An app whose events are `Step`s, and whose question is the `action`."""

    def learned(self, on: "Client | None" = None) -> Model:
        """What the outcomes that stand now say of each action."""
        return model_in((on or self).knowledge)

    def run(
        self,
        environment: Environment,
        goal: State | None = None,
        *,
        max_steps: int = 500,
        risk_budget: float | None = None,
        on: "Client | None" = None,
    ) -> Episode:
        """Act from `reset()` until the state has the features of `goal`, or else those of the goal items."""
        if risk_budget is not None and not 0 <= risk_budget < float("inf"):
            raise VouchlineError(f"risk_budget= must be a number of 0 or more, not {risk_budget!r}")
        knowledge, by, run = (on or self).knowledge, type(environment).__name__, fresh().hex()
        episode, state, goal = Episode(), plain(dict(environment.reset())), plain(dict(goal or {}))
        while not self._reached(state, goal, on):
            if len(episode.decisions) >= max_steps:
                return episode
            actions, model, here = list(environment.actions(state)), self.learned(on), conditions(state)
            # Not being offered counts as a refusal, or a plan would lead back to this state for ever.
            if absent := [one for one, rule in model.rules.items() if one not in actions and rule.risk(here) < 1]:
                knowledge.tell_all(Outcome(action=one, before=state, result="refused").item(by) for one in absent)
            left = None if risk_budget is None else round(risk_budget - episode.risk, 9)
            step = Step(id=f"{run}-{len(episode.decisions)}", state=state, actions=actions, goal=goal, risk_left=left)
            if not (decision := on.ask(step) if on else self.decide(step)):
                raise VouchlineError(f"no decision on the step {step.id} came in time; is `vouchline run` running?")
            episode.decisions.append(decision)
            if (action := decision["action"].value) is None:
                episode.status = "review"
                return episode
            episode.risk += model[action].risk(here)
            result = environment.step(action)
            before, state = state, plain(dict(result.state))
            episode.outcomes.append(_outcome(action, before, state, result))
            knowledge.tell_all([episode.outcomes[-1].item(by)])
        episode.status = "reached"
        return episode

    def _reached(self, state: State, goal: dict[str, Any], on: "Client | None") -> bool:
        try:
            return conditions(wanted(goal, {} if goal else known((on or self).knowledge, "goal"))) <= conditions(state)
        except Abstain:
            return False  # the step's decision says why


def _outcome(action: str, before: dict[str, Any], after: State, result: Result) -> Outcome:
    changes = {feature: after.get(feature) for feature, _ in sorted(conditions(before) ^ conditions(after))}
    ended: Any = "harmed" if result.harmed else "refused" if result.refused else "done"
    return Outcome(action=action, before=before, result=ended, changes=changes)
