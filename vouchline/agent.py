"""An agent that acts in an environment, one decision a step. See docs/guides/run-an-agent.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from vouchline.processors.knowledge.store import Knowledge
from vouchline.processors.systems.agent.catalog import AgentApp, AgentStep, known, model_in, wanted
from vouchline.processors.systems.agent.model import ActionModel
from vouchline.processors.systems.agent.outcomes import ActionOutcome, conditions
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
    """What an environment says happened when an action was tried.

    Attributes:
        state: The state afterwards.
        refused: Whether the action could not be done.
        harmed: Whether it did harm. The agent then never tries it again.
    """

    state: State
    refused: bool = False
    harmed: bool = False


class Environment(Protocol):
    """What an `Agent` acts in. Any object with these three methods is one."""

    def reset(self) -> State:
        """Begin an episode.

        Returns:
            The first state: a mapping of features to JSON values.
        """

    def actions(self, state: State) -> Sequence[str]:
        """List what may be tried.

        Args:
            state: The present state.

        Returns:
            The names of the actions on offer.
        """

    def step(self, action: str) -> Result:
        """Try an action.

        Args:
            action: One of those on offer.

        Returns:
            What happened.
        """


@stable_name("Episode", by_value=True)
@dataclass
class Episode:
    """What happened in one `Agent.run`.

    Attributes:
        status: "reached" if the goal was; "review" if the last decision abstained, for the reasons that it gives; or
            "out of steps".
        decisions: One for each step.
        outcomes: For each action that was tried: the `action`, the state `before`, the `result` and the `changes`.
        risk: The sum of each step's predicted chance of harm or a refusal.
    """

    status: Literal["reached", "review", "out of steps"] = "out of steps"
    decisions: list[Decision] = field(default_factory=list)
    outcomes: list[ActionOutcome] = field(default_factory=list)
    risk: float = 0.0

    @property
    def slow(self) -> int:
        """How many of its decisions the slow path made."""
        return sum(decision["action"].by == "s2" for decision in self.decisions)

    def count(self, result: Literal["done", "refused", "harmed"]) -> int:
        """Count the tries that ended in one way.

        Args:
            result: "done", "refused" or "harmed".

        Returns:
            Their number.
        """
        return sum(outcome.result == result for outcome in self.outcomes)


@stable_name("Agent", by_value=True)
class Agent(AgentApp):
    """An app that acts in an environment, and learns what its actions do. See docs/guides/run-an-agent.md.

    Each step is an event, and the one question is the `action`. Add hard checks with `agent.action.require`.

    Args:
        name: As for `App`.
        using: The fast decider. The default works back from the goal, with no search.
        slow: The slow decider. The default searches for the shortest plan, and explores if there is none.
        **options: The other arguments of `App`.
    """

    def learned(self, on: "Client | None" = None) -> ActionModel:
        """Compute what the agent has learned, from the outcomes in its knowledge.

        Args:
            on: A `Client` of this agent, to read the knowledge on its topic. By default this process's is read.

        Returns:
            A model in which `model[action]` says what the action `needs` and `gives`, and whether it `harms`.
        """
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
        """Reset an environment, and act in it until the goal is reached. Each outcome is added to the knowledge.

        Args:
            environment: What to act in.
            goal: The features to reach, with their values. By default the knowledge's goal items say.
            max_steps: The most decisions.
            risk_budget: The most that the steps' risks may sum to.
            on: A `Client` of this agent, to have its workers decide and to keep the knowledge on its topic.

        Returns:
            The episode. It also ends at an abstention, without waiting for a ruling.

        Raises:
            VouchlineError: `risk_budget` is negative or not finite, or no worker answered in time.
        """
        if risk_budget is not None and not 0 <= risk_budget < float("inf"):
            raise VouchlineError(f"risk_budget= must be a number of 0 or more, not {risk_budget!r}")
        knowledge = (on or self).knowledge
        source = type(environment).__name__
        run_id = fresh().hex()
        episode = Episode()
        state = plain(dict(environment.reset()))
        goal = plain(dict(goal or {}))
        while not _is_reached(state, goal, knowledge):
            if len(episode.decisions) >= max_steps:
                return episode
            actions = list(environment.actions(state))
            model = self.learned(on)
            if refusals := _not_offered(model, state, actions):
                knowledge.tell_all(refusal.item(source) for refusal in refusals)

            step = AgentStep(
                id=f"{run_id}-{len(episode.decisions)}",
                state=state,
                actions=actions,
                goal=goal,
                risk_left=None if risk_budget is None else round(risk_budget - episode.risk, 9),
            )
            decision = on.ask(step) if on else self.decide(step)
            if not decision:
                raise VouchlineError(f"no decision on the step {step.id} came in time; is `vouchline run` running?")
            episode.decisions.append(decision)
            action = decision["action"].value
            if action is None:
                episode.status = "review"
                return episode

            episode.risk += model[action].risk(conditions(state))
            result = environment.step(action)
            before, state = state, plain(dict(result.state))
            episode.outcomes.append(_outcome(action, before, state, result))
            knowledge.tell_all([episode.outcomes[-1].item(source)])
        episode.status = "reached"
        return episode


def _is_reached(state: State, goal: dict[str, Any], knowledge: Knowledge) -> bool:
    try:
        return conditions(wanted(goal, {} if goal else known(knowledge, "goal"))) <= conditions(state)
    except Abstain:
        return False  # the step's decision says why


def _not_offered(model: ActionModel, state: dict[str, Any], offered: Sequence[str]) -> list[ActionOutcome]:
    """An action that is not on offer counts as refused, or a plan would lead back to this state for ever."""
    here = conditions(state)
    return [
        ActionOutcome(action=action, before=state, result="refused")
        for action, rule in model.rules.items()
        if action not in offered and rule.risk(here) < 1
    ]


def _outcome(action: str, before: dict[str, Any], after: State, result: Result) -> ActionOutcome:
    changes = {feature: after.get(feature) for feature, _ in sorted(conditions(before) ^ conditions(after))}
    ended: Literal["done", "refused", "harmed"] = "done"
    if result.harmed:
        ended = "harmed"
    elif result.refused:
        ended = "refused"
    return ActionOutcome(action=action, before=before, result=ended, changes=changes)
