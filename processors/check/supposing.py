"""Trying out an answer without giving it."""

from copy import copy
from typing import Any

from vouchline.processors.case import Case


def supposing(case: Case, answers: dict[str, Any]) -> Case:
    """A copy that has these typed answers among its facts. What is evaluated on it leaves `case` as it is."""
    trial = copy(case)
    trial.facts, trial.failed, trial.noted = case.facts | answers, dict(case.failed), {}
    return trial
