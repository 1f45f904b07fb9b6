"""Finds multiples of inequalities whose sum no values between 0 and 1 can meet (Farkas' lemma).

The search is a linear program in floating point. It only suggests the multiples: `refutes` judges them exactly.
"""

import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from vouchline.processors.solving.counting.inequalities import Inequality

Certificate = Mapping[Inequality, int]
"""How many times each inequality is taken."""

_LOOSE_COST = 0.25  # of a variable that is left over in the sum, beside 1 for an inequality


def shortfall(certificate: Certificate) -> int:
    """By how much the least value of the sum's left side exceeds its right side."""
    weights = Counter[str]()
    for inequality, times in certificate.items():
        for name, weight in inequality.terms:
            weights[name] += times * weight
    least = sum(weight for weight in weights.values() if weight < 0)
    return least - sum(times * inequality.most for inequality, times in certificate.items())


def refutes(certificate: Certificate) -> bool:
    """Whether it proves that its inequalities cannot all hold."""
    return all(type(times) is int and times > 0 for times in certificate.values()) and shortfall(certificate) > 0


def find(inequalities: Sequence[Inequality], deadline: float) -> Certificate | None:
    """A certificate that `refutes` the inequalities, or None if none was found before the deadline."""
    seconds = deadline - time.monotonic()
    multiples = _multiples(inequalities, seconds) if inequalities and seconds > 0 else None
    for whole in _whole_numbers(multiples) if multiples else ():
        common = math.gcd(*whole)
        certificate = {one: times // common for one, times in zip(inequalities, whole, strict=True) if times}
        if refutes(certificate):
            return certificate
    return None


def load() -> None:
    """Import all that `find` needs, while the process may still open files."""
    _multiples([Inequality((("x", -1),), -2, frozenset())], 10)


def _multiples(inequalities: Sequence[Inequality], seconds: float) -> list[float] | None:
    """The smallest multiples that give a shortfall of 1."""
    from scipy.optimize import linprog  # replay does not pay for it
    from scipy.sparse import coo_array

    # One unknown for each inequality, and then one for each variable: what is left of it in the sum.
    # Row 0 asks for the shortfall, and each other row accounts for one variable.
    rows: dict[str, int] = {}
    entries = []
    for column, inequality in enumerate(inequalities):
        entries.append((0, column, inequality.most))
        entries += [(rows.setdefault(name, len(rows) + 1), column, -weight) for name, weight in inequality.terms]
    for column, row in enumerate(rows.values(), len(inequalities)):
        entries += [(0, column, 1), (row, column, -1)]
    at_row, at_column, values = zip(*entries, strict=True)
    with warnings.catch_warnings(action="ignore"):  # scipy warns that it passes `threads` on to HiGHS
        result = linprog(
            [1.0] * len(inequalities) + [_LOOSE_COST] * len(rows),
            A_ub=coo_array((list(map(float, values)), (at_row, at_column))),
            b_ub=[-1.0] + [0.0] * len(rows),
            options={"time_limit": seconds, "threads": 1},
        )
    return None if result.status else [max(float(one), 0.0) for one in result.x[: len(inequalities)]]


def _whole_numbers(multiples: Sequence[float]) -> Iterator[list[int]]:
    """Whole numbers in about the same proportions, the simplest first."""
    if not (largest := max(multiples)):
        return
    for denominator in (100, 100_000):
        shares = {one: Fraction(one / largest).limit_denominator(denominator) for one in set(multiples)}
        scale = math.lcm(*(share.denominator for share in shares.values()))
        if scale < 10**12:
            yield [int(shares[one] * scale) for one in multiples]
    yield [round(one / largest * 10**12) for one in multiples]
