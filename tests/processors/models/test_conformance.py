from itertools import count

import numpy as np
import pytest

from tests.processors.models.test_classifier import pipeline
from tests.processors.models.test_cross_encoder import tiny_model
from vouchline import Estimate
from vouchline.processors.models.classifier import Classifier
from vouchline.processors.models.conformance import check_decider
from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.ensembles import Cascade, Route, Vote
from vouchline.processors.models.regressor import Regressor
from vouchline.processors.models.rule_list import RuleList
from vouchline.processors.protocols.decider import UNTRAINED, Proposal, Task
from vouchline.schemas.answers import answer_type
from vouchline.schemas.errors import CatalogError

TASK = Task("topic", ("card", "weather"), {"text": "text"}, meanings={"weather": "rain"})
TEXTS, ANSWERS = ["my card", "rain today", None, "rain"] * 5, ["card", "weather"] * 10
ticks = count(1)


class Sound:
    fingerprint, lessons = "sound", ()

    def propose(self, task, rows):
        return [Proposal("weather" if self.lessons else "card") for _ in rows]

    def train(self, task, rows, answers):
        return {"weights": [np.ones(2), {"bias": 0.5}]}

    def restore(self, task, state):
        return type(self)()

    def digest(self, task, row):
        return [0.5]

    def teach(self, task, lessons):
        self.lessons = [lesson for lesson in lessons.values() if lesson]


def but(**members):
    return type("Broken", (Sound,), members)()


def giving(propose, **members):
    return but(propose=lambda self, task, rows: propose(rows), **members)


def always(*fields, **more):
    return giving(lambda rows: [Proposal(*fields, **more)] * len(rows))


def check(decider, answers=ANSWERS):
    return check_decider(decider, TASK, [{"text": text} for text in TEXTS], answers)


@pytest.mark.parametrize(
    "make",
    [
        lambda model: RuleList(),
        CrossEncoder,
        lambda model: Classifier(pipeline()),
        lambda model: Cascade(RuleList(), CrossEncoder(model), Sound()),
        lambda model: Vote(RuleList(), CrossEncoder(model), Classifier(pipeline()), Sound()),
        lambda model: Route("text", {"my card": Sound(), None: RuleList()}, Cascade(Vote(RuleList()), Sound())),
        lambda model: giving(lambda rows: [Proposal("card", 1 / next(ticks)) for _ in rows], remote=True),
        lambda model: giving(lambda rows: [Proposal("card", 0.5 + 1e-7 * len(rows)) for _ in rows]),
    ],
)
def test_sound_deciders_conform(make, tmp_path):
    assert check(make(tiny_model(tmp_path))) is None


@pytest.mark.parametrize(
    ("clause", "decider"),
    [
        ("`propose` method", object()),
        ("one Proposal per row", giving(lambda rows: [Proposal("card")])),
        ("one Proposal per row", giving(lambda rows: ["card"] * len(rows))),
        ("among the options", always("loan")),
        ("among the options", always(np.str_("card"))),
        ("among the options", always("card", scores={"card": 1, "loan": 0})),
        ("failure has no value", always("card", failure=UNTRAINED.failure)),
        ("from 0 to 1", always("card", 1.5)),
        ("finite", always("card", scores={"card": np.nan})),
        ("top score", always("card", scores={"card": 0.4, "weather": 0.6})),
        ("not empty", but(fingerprint="")),
        ("stable", but(fingerprint=property(lambda self: str(next(ticks))))),
        ("stable", but(restore=lambda *_: but(fingerprint=str(next(ticks))))),
        (
            "second call",
            but(restore=lambda *_: giving(lambda rows: [Proposal("card", next(ticks) % 7 / 7) for _ in rows])),
        ),
        ("another order", giving(lambda rows: [Proposal("card", at / 20) for at in range(len(rows))])),
        ("alone", giving(lambda rows: [Proposal("card", 1 / len(rows)) for _ in rows])),
        ("change the rows", giving(lambda rows: [Proposal("card", why=row.pop("text")) for row in rows])),
        ("empty batch", giving(lambda rows: [Proposal("card", why=rows[0]["text"] and "")] * len(rows))),
        ("arrays and JSON", but(train=lambda *_: {"weights": np.array([None])})),
        ("arrays and JSON", but(train=lambda *_: {"counts": {1: 2}})),
        ("arrays and JSON", but(train=lambda *_: {"classes": ("card",)})),
        ("deterministic", but(train=lambda *_: {"weights": np.array([next(ticks)])})),
        ("original as it was", but(restore=lambda self, *_: setattr(self, "lessons", [1]) or self)),
        ("digest is JSON", but(digest=lambda *_: np.ones(2))),
        ("taking a lesson back", but(teach=lambda self, *_: setattr(self, "lessons", [1]))),
    ],
)
def test_a_broken_clause_is_named(clause, decider):
    with pytest.raises(CatalogError, match=clause):
        check(decider)


def test_a_decider_of_estimates_conforms_only_if_it_gives_estimates():
    task = Task("days", (), {"items": "number", "weight": "number"}, kind=answer_type(Estimate))
    rows = [{"items": float(n), "weight": float(n % 3)} for n in range(10)]
    assert check_decider(Regressor(), task, rows, [2.0 * n + n % 2 for n in range(10)]) is None
    with pytest.raises(CatalogError, match="among the options"):
        check_decider(always("soon"), task, rows)


def test_it_does_not_pass_having_checked_nothing():
    with pytest.raises(CatalogError, match="give answers"):
        check(RuleList(), None)
    with pytest.raises(CatalogError, match="some rows"):
        check_decider(Sound(), TASK, [])
