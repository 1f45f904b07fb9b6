from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy as np
import pytest
from pydantic import Field

from tests.processors.building import outcome_of, shop
from vouchline import CatalogError


def chained(given, wanted, value=None):
    """An app whose answer is the repr of `value`, once it has passed from one hint to the other."""
    app, outcome = shop(str)

    @app.fact
    def found() -> given:
        return value

    @outcome.rule
    def shown(found: wanted) -> str:
        return repr(found)

    return app


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (str, int),
        (float, int),
        (int, bool),
        (float, Decimal),
        (datetime, date),
        (date, datetime),
        (int | str, int),
        (list[str], list[int]),
        (dict[str, str], dict[str, int]),
        (Sequence[int], list[int]),
        (Literal["a", "b"], Literal["a"]),
    ],
)
def test_hints_that_cannot_fit_are_refused_at_start_up(given, wanted):
    with pytest.raises(CatalogError, match="shown takes found: "):
        _ = chained(given, wanted).version


@pytest.mark.parametrize(
    ("given", "wanted", "value", "seen"),
    [
        (int, float, 1, "1"),
        (float, float, 1, "1.0"),
        (Decimal, Decimal, 0, "Decimal('0')"),
        (int | None, int, 1, "1"),
        (int | None, int | None, None, "None"),
        (list[int], Sequence[int], [1], "[1]"),
        (Literal["a"], str, "a", "'a'"),
        (str, Literal["a"], "a", "'a'"),
        (Any, int, 1, "1"),
        (bool, bool, np.True_, "True"),
        (int, int, np.int64(1), "1"),
    ],
)
def test_a_value_that_fits_both_hints_is_passed_on(given, wanted, value, seen):
    assert outcome_of(chained(given, wanted, value)).value == seen


@pytest.mark.parametrize(
    ("given", "wanted", "value", "reason"),
    [
        (int, int, "1", "'1' is not of type int"),
        (int, int, True, "True is not of type int"),
        (int, int, None, "None is not of type int"),
        (float, float, True, "True is not of type float"),
        (float, float, float("nan"), "not a number"),
        (Decimal, Decimal, 0.1, "0.1 is not of type Decimal"),
        (date, date, datetime(2026, 1, 1), "is not of type date"),
        (list[int], list[int], [1, "2"], "is not of type list[int]"),
        (Any, Any, iter([1]), "return a list"),
        (Any, int, "1", "found: '1' is not of type int"),
        (int | None, int, None, "found is missing"),
        (str, Literal["a"], "b", "found: 'b' is not of type"),
        (int, Annotated[int, Field(gt=0)], 0, "found: 0 is not of type"),
        (int, Annotated[int, Field(gt=0)] | None, 0, "found: 0 is not of type"),
    ],
)
def test_a_value_that_breaks_a_hint_abstains_with_the_reason(given, wanted, value, reason):
    answer = outcome_of(chained(given, wanted, value))
    assert answer.status == "abstain"
    assert reason in answer.reasons[0]
