import math
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from vouchline.processors.models.classifier import Classifier
from vouchline.processors.protocols.decider import Task
from vouchline.schemas.errors import CatalogError

TEXT = Task("topic", ("card", "weather"), {"text": "text"})
TABLE = Task("large", (False, True), {"size": "number", "kind": "category"})


def pipeline(answers=("card", "card", "weather", "weather")):
    texts = ["lost my card", "the card is gone", "will it rain", "rain or sun"]
    return make_pipeline(TfidfVectorizer(stop_words=["my", "the"]), LogisticRegression()).fit(texts, answers)


def forest(limit=9):
    sizes = np.arange(20.0)[:, None]
    return RandomForestClassifier(5, random_state=0).fit(sizes, (sizes[:, 0] > limit).astype(int))


class Fixed:
    def __init__(self, *shares):
        self.shares = shares

    def predict_proba(self, given):
        self.given = given
        return [self.shares] * len(given)


def test_it_gives_a_text_pipelines_own_probabilities():
    model = pipeline()
    proposals = Classifier(model).propose(TEXT, [{"text": "rain"}, {"text": None}])
    assert [list(p.scores.values()) for p in proposals] == model.predict_proba(["rain", ""]).tolist()
    assert (proposals[0].value, type(proposals[0].value)) == ("weather", str)


def test_classes_0_and_1_answer_a_yes_no_question_through_features():
    decider = Classifier(forest(), features=lambda rows: [[row["size"]] for row in rows])
    assert decider.propose(TABLE, [{"size": 18.0, "kind": "a"}])[0].value is True


def test_rows_are_lists_in_the_order_of_the_inputs_with_nan_for_a_missing_number():
    model = Fixed(0.2, 0.8)
    Classifier(model, [False, True]).propose(TABLE, [{"kind": "a", "size": 1.0}, {"kind": None, "size": None}])
    assert model.given == [[1.0, "a"], [math.nan, None]]


@pytest.mark.parametrize(
    ("shares", "scores", "failure"),
    [((0.7, 0.3), {"card": 0.7}, None), ((0.3, 0.7), {}, "no such option"), ((math.nan, 0), {}, "unreadable")],
)
def test_it_proposes_only_options(shares, scores, failure):
    [proposal] = Classifier(Fixed(*shares), ["card", "loan"]).propose(TEXT, [{"text": "x"}])
    assert (proposal.scores, proposal.failure and proposal.failure.kind) == (scores, failure)


def test_its_fingerprint_covers_weights_classes_and_features():
    models = [pipeline(), pipeline(["card", "weather"] * 2), forest(), forest(4)]
    others = [Classifier(forest(), [1, 0]), Classifier(forest(), features=lambda rows: rows)]
    assert len({decider.fingerprint for decider in [*map(Classifier, models), *others]}) == 6


def test_its_fingerprint_is_the_same_in_another_process_and_after_use():
    code = "from tests.processors.models.test_classifier import *\n"
    code += "print(Classifier(pipeline()).fingerprint, Classifier(forest()).fingerprint)"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    used = pipeline()
    used.predict_proba(["rain"])
    there = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert there.split() == [Classifier(used).fingerprint, Classifier(forest()).fingerprint]


def test_a_model_whose_state_is_hidden_must_give_its_own_fingerprint():
    model = Fixed(threading.Lock())
    with pytest.raises(CatalogError, match="give the model a `fingerprint`"):
        _ = Classifier(model, ["card"]).fingerprint
    model.fingerprint = "v1"
    assert Classifier(model, ["card"]).fingerprint.startswith("classifier:")


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        (lambda: Classifier(object()), "no predict_proba"),
        (lambda: Classifier(LogisticRegression()), "fit it first"),
        (lambda: Classifier(Fixed(), ["a", "a"]), "a different option"),
        (lambda: Classifier(Fixed(), ["a"], features=["size"]), "give a function"),
        (lambda: Classifier(Fixed(0.5, 0.5), ["card"]).propose(TEXT, [{"text": "x"}]), "one class for each column"),
    ],
)
def test_bad_arguments_are_refused(bad, advice):
    with pytest.raises(CatalogError, match=advice):
        bad()
