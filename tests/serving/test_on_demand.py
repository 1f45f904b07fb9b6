"""What a server reads only when it is asked: known classes, events and the team's labels."""

from confluent_kafka import TopicPartition

from tests.deployment import eventually
from tests.kafka import reader_of
from tests.serving.served_app import described, opened
from vouchline.processors.app.app import compiled, runtime
from vouchline.schemas.values import dump
from vouchline.serving.answers import same_class
from vouchline.streams.admin.model_publishing import Published
from vouchline.streams.kafka.topics import prepare

TICKETS = """
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import Proposal

class Ticket(BaseModel):
    id: str
    text: str
    phone: str = ""

class Unsure:
    fingerprint = "unsure"

    def propose(self, task, rows):
        return [Proposal("loans", 0.1) for _ in rows]

app = App(NAME, Ticket, sensitive=["phone"])
app.question("topic", str).learn(["text"], min_confidence=0.9, using=Unsure())
app.question("urgent", bool).rule(lambda text: False)
"""
CLASSES = ["loans", "card_lost", "transfer", "bank transfer fee"]


def fitted(app):
    app.fit([{"id": str(n), "text": f"text {n}", "topic": CLASSES[n % 4]} for n in range(40)])
    return app


def answers(served, prefix=""):
    found = served.ann.get("/questions/topic/answers", params={"prefix": prefix}).json()
    return [one["value"] + "+" * one["taught"] for one in found["answers"]], found["same"]


def ruled(served, id, topic):
    case = served.shop.post("/ask", json={"id": id, "text": f"From Zürich, {id}x", "phone": "555-0100"}).json()["case"]
    eventually(lambda: served.ann.get(f"/reviews/{case}").status_code == 200)
    assert served.ann.post(f"/reviews/{case}", json={"question": "topic", "value": topic}).status_code in (200, 202)
    return case


def test_with_no_broker_a_typed_answer_is_completed_from_the_fit_and_the_rulings():
    declared = {"NAME": "tickets"}
    exec(TICKETS, declared)
    with opened(fitted(declared["app"])) as served:
        document = served.ann.get("/openapi.json").json()
        assert answers(served, "trans") == (["transfer", "bank transfer fee"], None)
        assert answers(served, " Loans") == (["loans"], "loans")
        assert answers(served, "Card Lost") == (["card_lost"], "card_lost")
        assert answers(served, "tranfser") == (["transfer"], None)
        ruled(served, "a", "travel")
        assert answers(served, "tra") == (["transfer", "travel+", "bank transfer fee"], None)
        path = "/questions/{name}/answers"
        assert described(document, path, served.ann.get(path.format(name="topic"), params={"limit": 1}))["known"] == 5
        assert [served.ann.get(path.format(name=name)).status_code for name in ("urgent", "none")] == [404, 404]
        assert described(document, "/team", served.ann.get("/team"))["total"]["timed"] == 1
        assert [served.ann.get(f"/team?days={days}").status_code for days in ("0", "nan", "1e9")] == [422] * 3


def test_of_two_classes_that_differ_only_in_case_each_is_itself():
    assert [same_class(["loans", "Loans"], typed) for typed in ("Loans", "LOANS", "loan")] == ["Loans", "loans", None]


def test_on_kafka_a_server_reads_the_model_the_lessons_the_trace_and_the_labels(deploy):
    app = deploy(TICKETS).create_topics(2)
    reader, own = reader_of(app), fitted(app.load())
    with opened(app.load(), reader) as served:
        assert answers(served) == ([], None)  # its topics do not exist yet
        Published(reader, prepare(reader, compiled(own)), app.name).replace(runtime(own).artifact, force=True)
        app.run()
        cases = [ruled(served, id, topic) for id, topic in {"a": "travel", "b": "Loans", "c": "loans"}.items()]
        eventually(lambda: sorted(answers(served)[0]) == sorted([*CLASSES, "travel+", "Loans+"]))
        app.produce(dump({"id": "a", "question": "topic", "by": "ann", "kind": "retract"}), topic="labels", key="a")
        correction = {"id": "b", "question": "topic", "value": "loans", "by": "bob", "kind": "correction"}
        app.produce(dump(correction), topic="labels", key="b")
        app.produce(
            dump({"id": "c", "question": "topic", "value": "loans", "by": "bank", "kind": "outcome"}),
            topic="labels",
            key="c",
        )
        eventually(lambda: answers(served)[0] == sorted(CLASSES))
        eventually(lambda: served.ann.get("/team").json()["total"]["outcomes_agreed"] == 1)

    with opened(app.load(), reader) as restarted:

        def found(words):
            page = restarted.ann.get("/decisions", params={"search": words}).json()
            return len(page["decisions"]), page["searched"]["without_event"]

        def figures():
            team = restarted.ann.get("/team").json()
            return team["problem"], team["complete_since"], *map(team["total"].get, ("rulings", "timed", "corrected"))

        eventually(lambda: found("zürich") == (7, 0))
        assert [found("zürich, bx"), found("0100")] == [(3, 0), (0, 0)]
        eventually(lambda: figures() == (None, None, 3, 3, 1))
        app.produce(dump({"format": 1, "cases": cases[:1]}), topic="erasures", key="e")
        eventually(lambda: found("zürich") == (5, 0) and figures() == (None, None, 2, 2, 1))

    ends = reader.ends(reader.places(app.topic("_joined")))
    for deletion in reader.admin.delete_records([TopicPartition(*place, end) for place, end in ends.items()]).values():
        deletion.result()
    with opened(app.load(), reader) as after_retention:
        team = eventually(lambda: not (one := after_retention.ann.get("/team").json())["problem"] and one)
        assert (team["total"]["rulings"], team["complete_since"] > team["since"]) == (0, True)
