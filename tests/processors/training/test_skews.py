"""What `fit` says when its rows would give a model other aggregates than it gets live."""

import random
from datetime import timedelta

import pytest

from tests.processors.aggregates.cards import MINUTE, Payment, payment
from vouchline import App, Count, Labelled, Sum, VouchlineError
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.catalog.lint import lint


class Sparse(Payment):
    card: str | None = None


def learner(measure=Count(), time="at", model=Payment, **options):  # noqa: B008
    app = App("cards", model, time=time)
    app.aggregate("it", measure, by="card", within=10 * MINUTE, **options)
    app.question("fraud", bool).learn(["eur", "it"], min_confidence=0.5)
    return app


def rows(count=60):
    """One a minute."""
    return [payment(n, 60 * n, eur=str(n % 7)) | {"fraud": n % 7 > 3} for n in range(count)]


def remarks(fit):
    return [line for line in fit.lines if line.startswith(("WARNING", "Note"))]


def counted(app, monkeypatch, *given, **files):
    """By id, the aggregate of each example of a fit, and the fit."""
    seen, fit = [], runtime(app).fit
    monkeypatch.setattr(runtime(app), "fit", lambda sets, *rest: seen.append(sets) or fit(sets, *rest))
    fitted = app.fit(*given, **files)
    return {case.event_id: case.facts["it"] for examples in seen[0][:3] for case, _ in examples}, fitted


def test_shuffled_rows_are_refused_and_a_few_late_ones_are_named(caplog):
    with pytest.raises(VouchlineError, match=r"dated before the previous row of their key.*; sort the rows by at"):
        learner().fit(random.Random(0).sample(rows(), 60))
    late = rows()
    late[20], late[21] = late[21], late[20]
    assert "WARNING: 1 of the rows are dated before the previous row of their key, the first being row 22" in str(
        learner().fit(late)
    )
    assert "Sort the rows by at" in caplog.text


def test_rows_that_are_in_order_for_each_key_are_in_order():
    by_card = [row | {"id": card + row["id"], "card": card} for card in "ab" for row in rows()]
    assert "WARNING" not in str(learner().fit(by_card))


def test_rows_with_no_time_are_refused_for_an_aggregate_and_warned_of_for_a_history():
    with pytest.raises(VouchlineError, match="a model reads it, and the app has no time="):
        learner(time=None).fit(rows())
    app = App("cards", Payment, key="card")
    app.history("earlier", of="eur", within=MINUTE, last=3)

    @app.fact
    def before(earlier: list) -> int:
        return len(earlier)

    app.question("fraud", bool).learn(["eur", "before"], min_confidence=0.5)
    assert remarks(app.fit(rows())) == [
        "WARNING: 60 of the rows have no time, so they count as of now, in one window of earlier."
    ]


def test_files_that_overlap_in_time_are_counted_as_one_stream(monkeypatch):
    all_rows = rows()
    all_rows[3]["at"] = "2999-01-01T00:00:00Z"
    found, _ = counted(learner(), monkeypatch, all_rows[0::3], calibration=all_rows[1::3], holdout=all_rows[2::3])
    assert [found[str(n)] for n in range(13, 60)] == 47 * [10]


def test_a_row_that_is_in_two_files_counts_once_and_is_warned_of(monkeypatch):
    found, fit = counted(learner(), monkeypatch, rows(), calibration=rows()[40:])
    assert found == {str(n): min(n + 1, 10) for n in range(60)}
    assert "20 of the rows have the id of an earlier row" in str(fit)
    assert "20 of those were in another file" in str(fit)


def test_examples_whose_windows_are_cut_short_are_counted_and_earlier_rows_mend_that(monkeypatch):
    (note,) = remarks(learner().fit(rows()))
    assert "10 of the 60 examples have a window of it that reaches back before the first row, 2025-01-01T00:00" in note
    unlabelled = [row | {"fraud": None} for row in rows(10)]
    for found, fit in (
        counted(learner(), monkeypatch, unlabelled + rows()[10:]),
        counted(learner(), monkeypatch, rows()[10:], warm_up=rows(10)),
    ):
        assert found == {str(n): 10 for n in range(10, 60)}
        assert fit.lines[0].startswith("fraud: 2 options; 50 examples") and not remarks(fit)


def test_the_labels_of_warm_up_rows_count(monkeypatch):
    app = learner(Sum(Labelled("fraud")), ago=MINUTE)
    found, fit = counted(app, monkeypatch, rows()[11:], warm_up=rows(11))
    assert (found["11"], remarks(fit)) == (3, [])  # of the rows 1 to 10, those are 4, 5 and 6


def test_examples_that_an_aggregate_keeps_from_the_model_are_counted_with_the_reason():
    sparse = [row | {"card": None} if n % 4 == 0 else row for n, row in enumerate(rows())]
    assert "    15 have no it, mostly as the event has no card" in learner(model=Sparse).fit(sparse).lines


def test_an_aggregate_of_labels_that_no_row_has_is_warned_of():
    app = learner(Sum(Labelled("disputed")), ago=MINUTE)
    app.question("disputed", bool).rule(lambda eur: False)
    assert "WARNING: no row has a label in the column disputed, for it." in app.fit(rows()).lines


@pytest.mark.parametrize(("ago", "is_warned_of"), [(timedelta(0), True), (MINUTE, False)])
def test_a_model_that_reads_labels_with_no_delay_is_warned_of(ago, is_warned_of):
    app = learner(Sum(Labelled("fraud")), ago=ago)
    warnings = [remark.text for remark in lint(compiled(app).plan) if remark.severe]
    assert [text.endswith("an ago= as long as labels take") for text in warnings] == is_warned_of * [True]
    assert ("WARNING: it counts each label at once" in str(app.fit(rows()))) == is_warned_of
