from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

from tests.deployment import here
from vouchline import App
from vouchline.deciders import Debiased, Proposal, Route, Task, check_decider
from vouchline.schemas.errors import CatalogError, VouchlineError

OPTIONS = ("a", "b", "c")
TASK = Task("kind", OPTIONS, {"text": "text"})


class Note(BaseModel):
    text: str
    secret: str = "s3cret"
    desk: Literal["north", "south"] = "north"


class Leaning:
    """A text holds the log likelihood of each option. The scores are those under the prior `leaning`."""

    def __init__(self, leaning=(0.9, 0.09, 0.01), remote=False):
        self.leaning, self.remote, self.fingerprint, self.asked = np.array(leaning), remote, f"leaning:{leaning}", []

    def propose(self, task, rows):
        self.asked += rows
        return [Proposal.best_of(dict(zip(OPTIONS, posterior(row, self.leaning), strict=True))) for row in rows]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def posterior(row, prior):
    odds = np.exp(np.array(row["text"].split(), float)) * prior
    return (odds / odds.sum()).tolist()


def notes(count, shares=(1 / 3,) * 3, seed=0, labelled=False):
    """Each option is a unit normal around twice its own axis, for which 2x is the log likelihood."""
    random = np.random.default_rng(seed)
    kinds = random.choice(3, count, p=shares)
    evidence = 2 * (2 * np.eye(3)[kinds] + random.normal(size=(count, 3)))
    rows = [{"text": " ".join(f"{x:.3f}" for x in one)} for one in evidence]
    return [row | {"kind": OPTIONS[kind]} for row, kind in zip(rows, kinds, strict=True)] if labelled else rows


def fitted(decider, rows):
    return decider.restore(TASK, decider.train(TASK, rows, []))


def app_with(reads=("text",), sensitive=(), **learning):
    app = App("notes", Note, sensitive=sensitive, fitted="notes.model")
    app.question("kind", Literal["a", "b", "c"]).learn(list(reads), **learning)
    return app


@pytest.mark.parametrize(
    ("shares", "stated"),
    [((1 / 3,) * 3, "equal"), ((0.1, 0.1, 0.8), {"c": 0.8}), ((0.2, 0.5, 0.3), {"a": 0.2, "b": 0.5, "c": 0.3})],
)
def test_the_corrected_scores_are_those_of_bayes_rule_under_the_true_shares(shares, stated):
    decider, asked = fitted(Debiased(Leaning(), stated, sample=3000), notes(3000, shares)), notes(50, seed=1)
    scores = [list(proposal.scores.values()) for proposal in decider.propose(TASK, asked)]
    assert np.array(scores) == pytest.approx(np.array([posterior(row, shares) for row in asked]), abs=0.05)


def test_a_changed_answer_says_so_and_keeps_the_first_as_its_part():
    (proposal,) = fitted(Debiased(Leaning(), "equal"), notes(300)).propose(TASK, [{"text": "0 0 2"}])
    assert (proposal.value, proposal.parts[0].value) == ("c", "a") and "before the correction" in proposal.why


def test_the_weights_and_the_shares_are_in_the_fingerprint():
    deciders = [Debiased(Leaning(), "equal"), Debiased(Leaning(), {"a": 0.5})]
    deciders += [fitted(deciders[0], notes(100, seed=seed)) for seed in (0, 1)]
    assert len({one.fingerprint for one in deciders}) == 4
    check_decider(deciders[0], TASK, notes(30), ["a"] * 30)


def test_it_is_fitted_with_no_label_and_the_model_file_holds_the_correction():
    app = app_with(using=Debiased(Leaning(), "equal"), min_confidence=0.5)
    assert "not been fitted" in app.decide({"text": "0 0 2"})["kind"].reasons[0]
    fit = app.fit(notes(200))
    assert "measured on 200 rows" in str(fit) and "right on" not in str(fit)
    fit.save()
    assert (
        app_with(using=Debiased(Leaning(), "equal"), min_confidence=0.5).decide({"text": "0 0 2"})["kind"].value == "c"
    )


@pytest.mark.parametrize("header", ["text", "text,kind"])
def test_a_spreadsheet_needs_no_labels(tmp_path, header):
    source = f"from {__name__} import *\napp = App('notes', Note)\n"
    source += (
        "app.question('kind', Literal[OPTIONS]).learn(['text'], using=Debiased(Leaning(), 'equal'), min_confidence=0.5)"
    )
    (app := tmp_path / f"notes_{tmp_path.name}.py").write_text(source)
    lines = [row["text"] + "," * header.count(",") for row in notes(40)]
    (tmp_path / "rows.csv").write_text("\n".join([header, *lines]))
    done = here("fit", f"{app}:app", tmp_path / "rows.csv")
    assert done.returncode == 0 and "measured on 40 rows" in done.stdout, done.stderr


def test_no_calibration_row_plays_a_part_in_the_correction():
    def correction(calibration):
        app = app_with(using=Debiased(Leaning(), "equal", sample=1000), max_error=0.2)
        fit = app.fit([*notes(60, labelled=True), *notes(100, seed=1)], calibration=calibration)
        return next(line for line in fit.lines if "Its bias" in line)

    first, second = (correction(notes(200, shares, 2, labelled=True)) for shares in ((1, 0, 0), (0, 0, 1)))
    assert first == second and "160 rows" in first


@pytest.mark.parametrize("remote", [False, True])
def test_wrong_shares_fail_the_promotion_test_against_the_uncorrected_model(remote):
    fair, examples = Leaning((0.3, 0.3, 0.3), remote), notes(90, labelled=True)
    app_with(using=fair, min_confidence=0.5).fit(examples).save()
    app = app_with(using=Debiased(fair, {"a": 0.9}), min_confidence=0.5)
    assert "held-out gate" in app.fit(examples, holdout=notes(100, seed=1, labelled=True)).refused[0]


def test_a_service_is_asked_once_about_each_sampled_row_and_sees_no_sensitive_value():
    service = Leaning(remote=True)
    app = app_with(
        ["text", "secret"], ["secret"], using=Leaning(), slow=Debiased(service, "equal", sample=25), min_confidence=0.9
    )
    app.fit(notes(100))
    assert len(service.asked) == 25 and "s3cret" not in str(service.asked)


def test_each_route_is_corrected_on_its_own_rows():
    route = Route("desk", {"north": Debiased(Leaning(), "equal")}, Debiased(Leaning(), {"c": 0.9}))
    app = app_with(["text", "desk"], using=route, min_confidence=0.0)
    south = [row | {"desk": "south"} for row in notes(300, (0.05, 0.05, 0.9))]
    app.fit([*notes(300), *south])
    answers = [app.decide({"text": "1.2 0 0", "desk": desk})["kind"].value for desk in ("north", "south")]
    assert answers == ["a", "c"]


@pytest.mark.parametrize(
    ("shares", "said"),
    [
        ({"d": 0.5}, "not an option"),
        ({"a": 0.6, "b": 0.4}, "leaves none"),
        (dict.fromkeys(OPTIONS, 0.2), "add up to 1"),
        ({"a": 70}, "between 0 and 1"),
    ],
)
def test_shares_that_cannot_be_are_refused(shares, said):
    with pytest.raises(CatalogError, match=said):
        fitted(Debiased(Leaning(), shares), notes(50))


def test_it_needs_scores_and_enough_rows():
    unscored = Leaning()
    unscored.propose = lambda task, rows: [Proposal("a")] * len(rows)
    with pytest.raises(VouchlineError, match="only with logprobs"):
        fitted(Debiased(unscored, "equal"), notes(50))
    with pytest.raises(VouchlineError, match="add rows"):
        fitted(Debiased(Leaning(), "equal"), notes(19))
