from random import Random

import pytest

from benchmarks.crafting import visits
from vouchline import Client
from vouchline.agent import Agent, Result
from vouchline.deciders import Proposal
from vouchline.examples.crafting import World
from vouchline.processors.knowledge.lookups import SUFFIX
from vouchline.processors.systems.agent.model import ActionModel
from vouchline.processors.systems.agent.outcomes import ActionOutcome, conditions

OPEN = {"open": True}


class Door:
    """It opens once it is unlocked, which takes the key. Kicking it hurts."""

    def __init__(self, **start):
        self.start, self.tried = {"key": False, "locked": True, "open": False} | start, []

    def reset(self):
        self.state = self.start
        return self.state

    def actions(self, state):
        return ["kick", "open", "take key", "unlock"]

    def step(self, action):
        self.tried.append(action)
        if (action == "open" and self.state["locked"]) or (action == "unlock" and not self.state["key"]):
            return Result(self.state, refused=True)
        self.state = self.state | {"open": OPEN, "take key": {"key": True}, "unlock": {"locked": False}}.get(action, {})
        return Result(self.state, harmed=action == "kick")


class Insisting:
    def __init__(self, action):
        self.fingerprint, self.action = f"insisting:{action}", action

    def propose(self, task, rows):
        return [Proposal(self.action, 1.0) for _ in rows]


def insisting(action):
    return Agent("door", using=Insisting(action), slow=Insisting(action))


def why(episode):
    assert episode.status == "review"
    return " ".join(episode.decisions[-1]["action"].reasons)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_second_visit_takes_a_fifth_of_the_slow_decisions_and_every_step_replays(seed):
    first, second = visits(seed)
    assert first["reached"] and second["reached"] and second["unseen"]
    assert 5 * second["slow"] <= first["slow"] > 0
    assert (first["replayed"], second["replayed"]) == (first["steps"], second["steps"])
    assert second["harmed"] == 0


def test_what_was_learned_holds_in_states_that_were_never_seen():
    app, start = Agent("door"), Door(weather="sun").reset()
    app.knowledge.tell_all([ActionOutcome(action="unlock", before=start, result="refused").item("Door")])
    for _ in range(2):  # one visit leaves open whether the key alone would do
        assert app.run(Door(weather="sun"), OPEN).status == "reached"
    episode = app.run(door := Door(weather="rain"), OPEN)
    assert (door.tried, episode.slow) == (["take key", "unlock", "open"], 0)


def test_a_step_replays_in_an_agent_that_knows_nothing_and_names_what_it_rested_on():
    app = Agent("door")
    last = app.run(Door(), OPEN).decisions[-1]
    assert Agent("door").replay(last.trace).status == "ok"
    (harm,) = (id for id, item in app.knowledge.items().items() if item.value["result"] == "harmed")
    assert any(harm.encode() in record and SUFFIX.encode() in record for record in last.trace.records.values())


def test_goals_come_from_items_unless_one_is_given():
    app = Agent("door")
    assert "there is no goal" in why(app.run(Door()))
    app.knowledge.tell("key", True, kind="goal", source="person", by="ann")
    assert app.run(door := Door()).status == "reached" and door.tried[-1] == "take key"
    assert app.run(door := Door(), OPEN).status == "reached" and door.state["open"]
    app.knowledge.tell("key", False, kind="goal", source="person", by="bob")
    assert "contradict" in why(app.run(Door()))


def test_a_gate_is_obeyed_until_it_is_retracted():
    app = Agent("door")
    app.run(Door(), OPEN)
    gate = app.knowledge.tell("stop", "not ours", about="unlock", kind="gate", source="person", by="ann")
    assert "no plan" in why(app.run(door := Door(), OPEN)) and "unlock" not in door.tried
    app.knowledge.retract(gate)
    assert app.run(Door(), OPEN).status == "reached"


@pytest.mark.parametrize("about", ["take key", "*"])
def test_no_decider_gets_past_a_gate(about):
    app = insisting("take key")
    app.knowledge.tell("stop", "not ours", about=about, kind="gate", source="person", by="ann")
    assert "a gate closes take key" in why(app.run(door := Door(), OPEN)) and door.tried == []


def test_a_predicted_refusal_is_not_tried_even_in_a_new_state():
    (taught := Agent("door")).run(Door(weather="sun"), OPEN)
    (app := insisting("open")).knowledge.tell_all(taught.knowledge.items().values())
    assert "open is refused here" in why(app.run(door := Door(weather="rain"), OPEN)) and door.tried == []


def test_what_did_harm_is_not_tried_again():
    assert "kick does harm" in why(insisting("kick").run(door := Door(), OPEN)) and door.tried == ["kick"]


def test_an_action_that_is_not_offered_is_learned_like_a_refusal():
    class Tidy(Door):
        def actions(self, state):
            return ["take key", *["unlock"] * state["key"], *["open"] * (not state["locked"])]

    app = Agent("door")
    assert [app.run(Tidy(), OPEN).status for _ in range(2)] == ["reached"] * 2
    assert app.run(Tidy(), OPEN).slow == 0


def test_past_its_risk_budget_it_asks_a_person():
    episode = Agent("door").run(door := Door(), OPEN, risk_budget=1.2)
    assert "risk budget" in why(episode)
    assert (len(door.tried), episode.risk) == (2, 1.0)  # an action that was never tried counts a half
    assert "the risk of kick is 0.5" in why(insisting("kick").run(Door(), OPEN, risk_budget=0.4))


def test_a_way_that_has_worked_takes_nothing_of_the_risk_budget():
    (app := Agent("door")).run(Door(), OPEN)
    app.run(Door(), OPEN)
    assert app.run(Door(), OPEN, risk_budget=0).status == "reached"


def wander(seed):
    random, world = Random(seed), World(seed, visit=1)
    state = world.reset()
    for _ in range(120):
        result = world.step(action := random.choice(world.actions(state)))
        changes = dict(result.state.items() - state.items())
        ended = "harmed" if result.harmed else "refused" if result.refused else "done"
        yield ActionOutcome(action=action, before=state, result=ended, changes=changes).item("World")
        state = result.state


@pytest.mark.parametrize("seed", range(10))
def test_after_a_retraction_the_model_equals_one_rebuilt_without_the_outcome(seed):
    random, app, changed = Random(seed), Agent("crafting"), 0
    app.knowledge.tell_all(told := list(wander(seed)))
    for _ in range(8):
        before = app.learned()
        app.knowledge.retract(gone := random.choice(random.choice([before.rests_on, [*app.knowledge.items()]])))
        told = [item for item in random.sample(told, len(told)) if item.id != gone]
        (rebuilt := Agent("crafting")).knowledge.tell_all(told)
        model = app.learned()
        assert model == rebuilt.learned()
        assert gone in before.rests_on or model == before
        assert ActionModel.unpacked(ActionModel.of({i.id: i for i in told if i.id in model.rests_on}).packed()) == model
        changed += model != before
    assert changed


@pytest.mark.parametrize("seed", range(10))
def test_a_predicted_refusal_is_one_by_the_worlds_own_rules(seed):
    (app := Agent("crafting")).knowledge.tell_all(wander(seed))
    random, world, model, predicted = Random(seed), World(seed), app.learned(), 0
    for _ in range(100):
        state = {name: random.random() < 0.5 for name in world.reset()} | {"at": random.choice(["cave", "river"])}
        for action, rule in model.rules.items():
            if not rule.harms and rule.risk(conditions(state)) == 1:
                world._state, predicted = state, predicted + 1
                assert world.step(action).refused
    assert predicted


def test_it_learns_and_acts_through_kafka(deploy):
    app = deploy("from vouchline.agent import Agent\napp = Agent(NAME)\n")
    app.run()
    agent = app.load()
    client = Client(agent, app.bootstrap)
    first, second = (agent.run(Door(), OPEN, on=client) for _ in range(2))
    assert (first.status, second.status) == ("reached", "reached")
    assert second.slow < first.slow and not agent.knowledge.items()
    (harm,) = (id for id, item in client.knowledge.items().items() if item.value["result"] == "harmed")
    assert second.decisions[-1].id in [one["id"] for one in client.resting_on(client.knowledge.retract(harm))]
    assert app.audit() == {"ok": len(first.decisions) + len(second.decisions)}
