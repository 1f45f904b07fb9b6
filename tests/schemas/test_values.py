"""A recorded value is JSON, and the same in every process."""

from dataclasses import make_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum

import numpy
import pytest

from vouchline.schemas.values import dump, iso, plain

Colour = Enum("Colour", {"RED": "red"})


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (2**67, b"147573952589676412928"),
        (Decimal("12345678901234567.89"), b'"12345678901234567.89"'),
        (float("inf"), b'"inf"'),
        ({"c", "a", "d", "b"}, b'["a","b","c","d"]'),
        ({Colour.RED: (1, 2.5)}, b'{"red":[1,2.5]}'),
        (make_dataclass("Stay", ["day"])(date(2026, 1, 9)), b'{"day":"2026-01-09"}'),
        (datetime(2026, 1, 9, 10), b'"2026-01-09T10:00:00"'),
        (numpy.array([1, 2]), b"[1,2]"),
    ],
)
def test_a_value_is_recorded_without_loss(value, recorded):
    assert dump(plain(value)) == recorded


@pytest.mark.parametrize("value", [float("nan"), [Decimal("NaN")], iter([1]), object()])
def test_a_value_with_no_lasting_form_is_refused(value):
    with pytest.raises(ValueError, match=r"not a number|only once|no JSON form"):
        plain(value)


def test_a_time_is_shown_in_utc_to_the_millisecond():
    assert iso(86_400_007) == "1970-01-02T00:00:00.007Z"
