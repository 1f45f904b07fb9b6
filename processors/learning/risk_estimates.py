"""Estimating the chance that a proposal is wrong: a model's own confidence, corrected by weights from the fit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from vouchline.processors.protocols.proposals import ProposalRecord, decider_kind, lead


class RiskInputs(NamedTuple):
    """What a proposal's risk is estimated from."""

    source: str
    """Which weights apply. It names the kind of decider, the number of parts, and whether there is a confidence."""
    log_odds: float
    """Of being wrong, by the model's own confidence."""
    features: list[float]


def risk_inputs(record: ProposalRecord) -> RiskInputs:
    """The inputs of a proposal that is not a failure."""
    confidence = record["confidence"]
    source = f"{decider_kind(record)}/{len(record.get('parts', ()))}/{confidence is not None}"
    log_odds = 0.0 if confidence is None else math.log((1.0001 - confidence) / (0.0001 + confidence))
    return RiskInputs(source, log_odds, [log_odds, min(lead(record), 1.0)])


def risk_of(record: ProposalRecord, weights: Mapping[str, list[float]]) -> float:
    """The chance that a proposal is wrong, for an input like the examples. It is 1 if the fit saw none like it."""
    if "failure" in record:
        return 1.0
    source, log_odds, features = risk_inputs(record)
    if source not in weights:
        return 1.0
    log_odds += sum(weight * feature for weight, feature in zip(weights[source], [1, *features], strict=True))
    return round((1 + math.tanh(log_odds / 2)) / 2, 6)  # the logistic function, in a form that cannot overflow


def strangeness(record: ProposalRecord, risk: float) -> float:
    """How unusual the input is, for detecting drift: its novelty if the model gives one, and otherwise its risk."""
    return float(record.get("novelty", risk))
