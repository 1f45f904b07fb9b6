import json
from pathlib import Path

import numpy as np
import pytest

from tests.processors.engine.harness import Harness
from tests.shifting_app import KNOWN, artifact, declared, examples, fitted, message, stream, team_of
from vouchline.processors.app.app import runtime
from vouchline.processors.audit.erased_state import StateRow, StateSearch
from vouchline.processors.engine.inputs import AT_GATE, ErasureInput, EventInput
from vouchline.processors.engine.ordering.rows import kind_of_row
from vouchline.processors.learning.ring import Ring
from vouchline.processors.learning.ring_rows import IDLE_DAYS, RING, RING_INPUT
from vouchline.processors.risk.recent_inputs import SIZE, RecentInputs, Seen
from vouchline.processors.state.store import MemoryStore
from vouchline.schemas.artifacts import read_artifact


class Watched(Harness):
    """It also keeps the rows of the state."""

    def __init__(self, app):
        self.rows = {}
        super().__init__(app)

    def _hear(self, effects):
        super()._hear(effects)
        for key, entry in effects.state.get(0, {}).items():
            self.rows[key] = entry.value if entry else None

    def send_all(self, events):
        self.driver.run(*(EventInput(self.record(event), 0) for event in events))
        return [decision["answers"]["team"] for decision in self.decisions[-len(events) :]]

    def of_kind(self, kind):
        return [json.loads(value)[2] for value in self.rows.values() if value and kind_of_row(value) == kind]


def sightings_of(events):
    model = runtime(fitted()).models.of["team"]
    return [proposal.sighting for proposal in model.using.propose(model.task, events)]


def recorded(decision):
    return b" ".join(value for value in decision.trace.records.values() if value)


def test_after_a_shift_the_ring_answers_more_and_errs_less_than_the_inputs_alone_do(monkeypatch):
    events = stream(300, 900)

    def after_the_shift():
        answers = Watched(fitted()).send_all(events)[300:]
        return [
            one["value"] != team_of(event) for one, event in zip(answers, events[300:], strict=True) if one["value"]
        ]

    wrong = after_the_shift()
    monkeypatch.setattr("vouchline.processors.engine.live_context.LiveContext.meet_ring", lambda *_: None)
    alone = after_the_shift()  # some new subjects lie so near to known ones that neither way keeps the promise
    assert len(wrong) > 1.1 * len(alone) and np.mean(wrong) < 0.7 * np.mean(alone)


def test_the_trace_has_the_chance_and_no_vector_and_replays_with_no_model():
    app, events = fitted(), stream(10, 30)
    decisions = [app.decide(event) for event in events]
    for decision, sighting in zip(decisions, sightings_of(events), strict=True):
        assert b'"unfamiliar":' in recorded(decision) and sighting["vector"].encode() not in recorded(decision)
        assert declared().replay(decision.trace).status == "ok"
    assert {decision["team"].status for decision in decisions} == {"ok", "abstain"}


def test_a_new_worker_and_an_aborted_batch_change_no_answer():
    events = stream(40, 80)
    steady = Watched(fitted())  # its batches are the same, since their size shows in the last digits
    expected = [one for batch in (events[:50], events[50:90], events[90:]) for one in steady.send_all(batch)]
    engine = Watched(fitted())
    answers = engine.send_all(events[:50])
    engine.engine.step([EventInput(engine.record(event), 0) for event in stream(0, 30, seed=1)], engine.file)
    answers += engine.send_all(events[50:90])
    engine.deploy(fitted())
    assert answers + engine.send_all(events[90:]) == expected


def test_a_case_that_is_decided_again_is_counted_once():
    engine = Watched(fitted())
    engine.send_all(stream(0, 30))
    engine.again(next(one for one in engine.decisions if not one["answers"]["team"]["value"]), "team")
    assert len(engine.of_kind(RING_INPUT)) == engine.of_kind(RING)[0]["count"] == 30


def test_an_erased_case_leaves_the_state_and_no_longer_counts():
    engine, events = Watched(fitted()), [message(KNOWN, voice) for voice in range(5000, 5004)]
    engine.send_all(events)
    case = engine.decisions[1]["case"]
    rows = [StateRow(0, key, value) for key, value in engine.rows.items()]
    (order,) = [one.order for one in StateSearch().remainders(rows, {case}) if "vector" in one.what]
    (key,) = {bytes.fromhex(row["ring"]) for row in engine.of_kind(RING_INPUT)}

    engine.deliver(ErasureInput([order], AT_GATE))
    assert sorted(row["number"] for row in engine.of_kind(RING_INPUT)) == [0, 2, 3]
    engine.send_all([message(0, 6000)])
    ring = engine.engine.models._rings[key]
    assert case not in ring.places and not ring.inputs.vectors[1].any() and ring.inputs.count == 5


def test_a_ring_that_gets_no_input_is_deleted():
    engine = Watched(fitted())
    engine.send_all(stream(5, 0))
    engine.wait((IDLE_DAYS - 1) * 86_400)
    engine.send_all(stream(2, 0, seed=1))
    engine.wait((IDLE_DAYS - 1) * 86_400)
    assert len(engine.of_kind(RING_INPUT)) == 7
    engine.wait(3 * 86_400)
    assert engine.of_kind(RING_INPUT) == engine.of_kind(RING) == []


def test_the_oldest_input_makes_room_for_the_newest():
    state, (sighting,) = MemoryStore(), sightings_of(stream(1, 0))
    ring = Ring(state, b"ring")
    for number in range(SIZE + 3):
        ring.add(state, f"case {number}", sighting, 0.02, 0.0, 0)
    assert len(state.snapshot()) == SIZE + 1
    assert Ring(state, b"ring").places.keys() == ring.places.keys() == {f"case {n}" for n in range(3, SIZE + 3)}


def test_the_neighbours_are_the_nearest_of_the_latest_inputs():
    random, inputs = np.random.default_rng(0), RecentInputs(5)
    vectors = random.normal(size=(SIZE + 200, 5)).astype(np.float32)
    for number, vector in enumerate(vectors):
        inputs.put(number, Seen(vector, odds=number / 1000, option=str(number % 3), nearest=0.5, share=0.1))
    around = inputs.around(Seen(vectors[-1], 0, "1", 0.5, 0.1), own_place=(len(vectors) - 1) % SIZE)
    distances = ((vectors[200:-1] - vectors[-1]) ** 2).sum(1)
    nearest = distances.argsort()[:16]
    assert sorted(around.neighbours[4]) == pytest.approx(sorted((nearest + 200) / 1000))
    assert sorted(around.likeness) == pytest.approx(sorted(1 - distances[nearest] / 2), abs=1e-5)
    assert around.is_alike.sum() == ((nearest + 200) % 3 == 1).sum() and around.totals[0] == SIZE


@pytest.mark.parametrize(("settings", "count"), [({}, 400), ({"adapt": False}, 1300)])
def test_with_few_examples_or_no_gate_nothing_is_rehearsed(settings, count):
    app = declared(**settings)
    fit = app.fit(examples(count))
    assert read_artifact(fit.artifact)["questions"]["team"]["using"]["rehearsed"]["weights"] is None
    assert read_artifact(artifact())["questions"]["team"]["using"]["rehearsed"]["weights"]
    assert b'"unfamiliar":' not in recorded(app.decide(message(0, 9999)))


def test_a_stored_ring_and_stored_weights_give_the_chances_that_they_gave():
    stored, state = json.loads((Path(__file__).parents[2] / "fixtures" / "ring-1.json").read_text()), MemoryStore()
    state.restore({bytes.fromhex(key): value.encode() for key, value in stored["rows"].items()})
    ring = Ring(state, b"ring")
    assert len(ring.places) == 60
    for sighting, chance in stored["later"]:
        assert ring.chance("later", sighting, 0.4) == pytest.approx(chance, abs=1e-4)
