"""State expires by an index of due times, which each copy of the state builds for itself."""

from rocksdict import Options, Rdict

from tests.apps import payments
from tests.deployment import eventually


def test_a_copy_of_the_state_with_no_index_of_timers_gets_one(deploy):
    """Version 0.1.0 left such copies. Their entries must not stay for ever."""
    app = deploy(payments("horizon=timedelta(seconds=8)")).create_topics(1)
    run = app.run()
    app.produce({"id": "a", "amount": 5})
    app.produce({"id": "never", "question": "outcome", "value": "pay"}, topic="labels")
    app.messages("_state", 2)
    assert run.stop() == 0

    (copy,) = app.directory.glob("state/*_state*/0")
    with Rdict(str(copy), Options(raw_mode=True)) as db:
        index = [key for key in db.keys() if key.startswith((b"\xff\xfe", b"\xff\xfd"))]  # noqa: SIM118
        assert index
        for key in index:
            db.delete(key)

    app.run()
    assert "no case with its id came" in app.read("dead", 1)[0]["reason"]
    eventually(lambda: not any({one.key(): one.value() for one in app.messages("_state")}.values()))


def test_a_worker_that_restores_the_state_sets_its_timers(deploy):
    app = deploy(payments("horizon=timedelta(seconds=8)")).create_topics(1)
    run = app.run()
    app.produce({"id": "never", "question": "outcome", "value": "pay"}, topic="labels")
    app.messages("_state", 1)
    run.kill()
    app.run(state="elsewhere")
    assert "no case with its id came" in app.read("dead", 1)[0]["reason"]
