from pathlib import Path

import pytest

from benchmarks import german_credit
from vouchline import CatalogError
from vouchline.examples import credit
from vouchline.processors.app.loading import load_app


@pytest.mark.skipif(not german_credit.FILE.exists(), reason="the German Credit data is not here; set VOUCHLINE_DATA")
def test_german_credit_through_kafka_replays_and_equals_the_reference_as_does_its_diff(broker, tmp_path):
    figures = german_credit.measure(broker.bootstrap, tmp_path)
    assert [figures[name] for name in ("decisions", "equal", "replayed")] == [1000] * 3
    assert figures["flips"] == figures["flips equal"] == figures["flips in the reference"]
    assert all(figures[f"flips by {part}"] for part in ("points", "score", "within_limits", "by_score"))


def test_a_refusal_names_where_most_points_were_lost():
    weak = {"checking": "overdrawn", "savings": "under 100", "employed": "7 years or more", "repaid": "all"}
    decision = credit.app.decide({"id": "a", "amount": 9000, "months": 48, "instalment_band": 4, **weak})
    assert (decision["outcome"].value, decision["outcome"].reasons) == ("decline", ["score = 33"])
    assert decision["adverse_reasons"].value == [credit.Reason.CHECKING, credit.Reason.TERM, credit.Reason.SAVINGS]


def test_a_policy_that_reads_age_does_not_start(tmp_path):
    source = Path(credit.__file__).read_text().replace("guarantor: bool) ->", "guarantor: bool, age: int) ->")
    (tmp_path / "by_age.py").write_text(source)
    with pytest.raises(
        CatalogError, match="age is off limits to the question outcome, but by_score reads score reads age"
    ):
        load_app(f"{tmp_path}/by_age.py:app")
