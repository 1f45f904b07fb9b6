"""Local deciders learn a form, or a list of labels, as one question for each field and label."""

import csv
import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from tests.forms import Tag, Ticket, Triage, Words, tickets, truth
from vouchline import App, CatalogError, InvalidEvent, NotStated, Quote, VouchlineError
from vouchline.deciders import Head, Proposal
from vouchline.processors.app.app import compiled
from vouchline.processors.learning.registry import suited
from vouchline.schemas.answers import answer_type


def desk(model=Triage, **terms):
    app = App("desk", Ticket)
    form = app.questions(model)
    form.learn(["text"], using=Head(Words()), audit=0, **(terms or {"max_error": 0.1}))
    return app, form


def test_a_form_is_learned_under_one_promise():
    app, form = desk()

    @form["urgent"].require(otherwise=True)
    def calm(text: str) -> bool:
        return "w3" not in text

    fit = app.fit(tickets(300))
    assert fit.promised, fit
    decision = app.decide({"id": "a", "text": "loan later legal w3"})
    assert decision["triage"].value == Triage(team="loans", urgent=False, tags=["legal"])
    assert (decision["triage"].promise["kind"], decision["tags"].promise["kind"]) == ("max_error", "inherited")
    assert (decision["urgent"].value, decision["urgent"].status) == (True, "forced")
    assert app.replay(decision.trace).status == "ok"


def test_labels_are_learned_as_a_question_of_their_own():
    app = App("desk", Ticket)
    app.question("tags", set[Literal["refund", "legal", "never"]]).learn(["text"], using=Head(Words()), max_error=0.1)
    assert app.fit([{"text": row["text"], "tags": row["tags"]} for row in tickets(300)]).promised
    texts = ["card now w1", "card now legal refund w1"]
    assert [app.decide({"id": text, "text": text})["tags"].value for text in texts] == [[], ["refund", "legal"]]


def test_every_way_to_write_the_examples_gives_the_same_model(tmp_path):
    import pandas

    def saved(name, rows):
        with (tmp_path / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(rows)
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return tmp_path / name

    rows = list(tickets(40))
    cells = [
        row
        | {
            "team": row["team"].title(),
            "urgent": "yes" if row["urgent"] else "no",
            "tags": "; ".join(row["tags"][::-1]),
        }
        for row in rows
    ]
    dotted = [{key if key == "text" else f"triage.{key}": cell for key, cell in row.items()} for row in cells]
    whole = [{"text": row["text"], "triage": truth(row["text"])} for row in rows]
    ways = [
        saved("fields.csv", cells),
        saved("dotted.csv", dotted),
        saved("whole.csv", [row | {"triage": json.dumps(row["triage"])} for row in whole]),
        saved("fields.jsonl", rows),
        saved("whole.jsonl", whole),
        pandas.DataFrame(rows),
        pandas.DataFrame(dotted),
        [row | {"triage": Triage(**row["triage"])} for row in whole],
    ]
    expected = desk()[0].fit(rows).version
    assert [desk()[0].fit(way).version for way in ways] == [expected] * len(ways)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"team": "cards"}, "urgent: Field required"),
        ({"team": "boats", "urgent": True}, "team: 'boats' is not one of"),
        ({"triage": truth("x") | {"tag": []}}, "tag: Extra inputs are not permitted"),
        ({"triage": truth("x"), "team": "cards"}, "both whole and field by field"),
    ],
)
def test_a_bad_example_is_refused(row, problem):
    with pytest.raises(VouchlineError, match=problem):
        desk()[0].fit([*tickets(5), {"text": "x", **row}])


def test_the_report_notices_a_missing_column():
    rows = [{"tag" if key == "tags" else key: value for key, value in row.items()} for row in tickets(20)]
    assert "Every example has the same tags" in str(desk()[0].fit(rows))


def test_a_label_teaches_each_field_until_it_is_taken_back():
    class Loose(BaseModel):
        topic: str
        team: Literal["cards", "loans"] | None
        tags: set[Tag]

    app = App("desk", Ticket)
    app.question("loose", Loose).learn(["text"], using=Head(Words()), min_confidence=0)
    app.fit([row | {"topic": row["team"]} for row in tickets(100)])

    def ask(id):
        return app.decide({"id": id, "text": "boat insurance"})

    first, ruling = ask("a"), {"topic": "boats", "team": None, "tags": ["refund", "legal"]}
    app.teach(first, "loose", ruling)
    assert ask("b")["loose"].value == Loose(**ruling)
    app.teach(first, "loose", None)
    assert ask("c")["loose"].value == first["loose"].value != Loose(**ruling)
    with pytest.raises(InvalidEvent, match="topic: Field required"):
        app.teach(first, "loose", {"team": None, "tags": []})


def test_a_decider_gets_each_description_as_its_question():
    asked = []

    class Listening:
        fingerprint = "listening:1"

        def propose(self, task, rows):
            asked.append((task.about, task.options))
            return [Proposal(task.options[-1], 0.9) for _ in rows]

    app = App("desk", Ticket)
    app.question("triage", Triage).learn(["text"], using=Listening(), min_confidence=0.6)
    answer = app.decide({"id": "a", "text": "x"})["triage"]
    assert answer.confidence == pytest.approx(0.9**4)
    assert asked == [
        ("Who should handle it", ("cards", "loans")),
        ("Whether it cannot wait a day", (False, True)),
        ("All that the customer brings up: refund", (False, True)),
        ("All that the customer brings up: legal", (False, True)),
    ]


@pytest.mark.parametrize(
    "changed",
    [(bool, Field(description="Whether it cannot wait an hour")), (bool | NotStated, Triage.model_fields["urgent"])],
)
def test_a_changed_field_is_a_new_version_and_needs_a_new_fit(changed):
    def having(urgent):
        return desk(create_model("Triage", __base__=Triage, urgent=urgent))[0]

    same = bool, Triage.model_fields["urgent"]
    artifact = having(same).fit(tickets(20)).artifact
    before, after = compiled(having(same)), compiled(having(changed))
    assert before.version != after.version
    suited(before.plan, before.manifest, artifact, "it")
    with pytest.raises(VouchlineError, match="does not suit"):
        suited(after.plan, after.manifest, artifact, "it")


@pytest.mark.parametrize(("hint", "problem"), [(int, "cannot fill in the field"), (list[Quote[str]], "has a quote")])
def test_a_field_that_cannot_be_learned_is_named(hint, problem):
    with pytest.raises(CatalogError, match=problem):
        App("desk", Ticket).question("form", create_model("Form", total=hint)).learn(["text"], max_error=0.1)


def test_a_validator_that_would_change_an_answer_each_time_refuses_it():
    class Price(BaseModel):
        cents: int

        @field_validator("cents")
        @classmethod
        def from_euros(cls, euros):
            return 100 * euros

    with pytest.raises(ValueError, match="changes a value that it has already validated"):
        answer_type(Price).admit({"cents": 2})


def test_a_fields_renamed_option_is_renamed_within_the_form():
    app, form = desk()
    form["team"].option("cards", was="plastic")
    form["tags"].option("legal", was="lawyer")
    former = {"team": "plastic", "urgent": True, "tags": ["refund", "lawyer"]}
    renames = compiled(app).plan.renames
    assert renames.answer("triage", former) == truth("card now refund legal")
    assert renames.first_answer("triage", truth("card now refund legal")) == former
