"""What happened when a model was asked one question of one case.

The field names of these records are their stored keys, and their order is the stored order. A `TypedDict` is used
where the value is stored as it is and some keys may be absent.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Self, TypedDict, cast

from vouchline.processors.cases.answers import PromiseTerms
from vouchline.processors.cases.themes import ThemeMark
from vouchline.processors.protocols.decider import Objection, Spent
from vouchline.processors.protocols.proposals import ProposalRecord, Route
from vouchline.processors.protocols.sightings import Sighting

Answerer = Literal["s1", "s2"]
"""System 1 (the fast model) or the slow path."""


class Grant(TypedDict):
    """The share of the budget that is set aside for the slow path to spend on one case."""

    calls: float
    seconds: float
    cost: NotRequired[float]
    at: int
    """When it was set aside."""


def grant_of(limits: Mapping[str, float], at: int) -> Grant:
    """A grant of these `calls`, `seconds` and perhaps `cost`, which keeps their order."""
    return cast(Grant, {**limits, "at": at})


def allowance_of(limits: Mapping[str, Any]) -> Spent:
    """A grant, or a question's limits for each decision, as the allowance that a decider is given."""
    return Spent(calls=int(limits["calls"]), cost=limits.get("cost", math.inf), seconds=limits["seconds"])


class CalibrationOrder(TypedDict):
    """The latest instruction to the risk gate from the windows role, which compares answers with their labels."""

    version: str
    stopped: bool
    """Whether labels have shown the promise to be broken."""
    threshold: float | None
    """The highest risk that the labels support."""
    stale: bool
    """Whether the order has expired."""
    cuts: NotRequired[dict[str, float]]
    """By term of a joint promise, the fraction of its fitted cut that the labels support."""


class GateVisit(TypedDict, total=False):
    """Everything that the risk gate read from outside the case on one visit. Replay reads it from the trace."""

    calibration: CalibrationOrder
    state: list[float]
    theme: ThemeMark
    unfamiliar: float
    """The chance that the input is of an unseen class, by the recent inputs. With it, replay needs no ring."""
    grant: Grant


class QuotaOutcome(TypedDict):
    """The outcome of a case's claim on a limited answer."""

    full: list[str]
    """The names of the counters that had no room. If there are none, the claim was granted."""
    among: int
    """How many claims were considered together."""
    expired: NotRequired[bool]
    """Set if a count that it needs may have expired. The claim is then neither granted nor refused."""


class Candidate(TypedDict):
    """A model's proposal as a reviewer sees it."""

    by: Answerer
    value: Any
    confidence: float | None


class ReviewDetails(TypedDict):
    """What a reviewer is shown of the models' work."""

    candidates: list[Candidate]
    shortlist: list[Any] | None
    audit: NotRequired[float]
    """The audit rate, if the question was answered and then drawn for audit."""


class AcceptedAnswer(TypedDict):
    """The fields of the answer that are set when the risk gate accepts a proposal."""

    by: Answerer
    confidence: float | None
    promise: NotRequired[PromiseTerms]


@dataclass(frozen=True, slots=True)
class GateArrival:
    """How a case looked when it reached the risk gate."""

    group: str
    """The value of the question's `per=`, or an empty string."""
    unfamiliar: float
    """The estimated chance that the input is of a class that the model has never seen."""


@dataclass(frozen=True, slots=True)
class Stake:
    """An answer that the risk gate passed. A later label shows whether it was right, which tests the promise."""

    value: Any
    risk: float
    held: bool
    """Whether a calibration order held it back all the same."""
    sampled: bool
    """Whether its label counts as part of a random sample."""


class JointStake(TypedDict):
    """What a case's label will mean to a promise with `max_missed` or a weight, whoever answers the case."""

    weight: float
    """From 0 to 1."""
    audit: float
    """The chance that an answer had of going to a person too."""
    used: dict[str, float]
    """By term, how much of its cut the answer takes. It is over 1 if the risk gate passed none."""


@dataclass(frozen=True, slots=True)
class Referral:
    """A question's hand-over to the slow path."""

    grant: Grant
    route: Route
    unfamiliar: float
    """As in `GateArrival`."""


@dataclass(frozen=True, slots=True)
class SlowRound:
    """One proposal of the slow path, and why it was refused if it was."""

    proposal: ProposalRecord
    objection: Objection | None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["proposal"], Objection(*stored["objection"]) if stored["objection"] else None)


def spent_on(rounds: Iterable[SlowRound]) -> Spent:
    """The total that these rounds cost."""
    return sum((Spent(**one.proposal.get("spent", {})) for one in rounds), Spent())


@dataclass(slots=True)
class ModelRun:
    """One learned question of one case. The decision stage sets `proposal`; dispatch and repair set the rest."""

    proposal: ProposalRecord
    """System 1's proposal."""
    calibration: str | None = None
    """The version of the calibration order that the risk gate followed."""
    arrival: GateArrival | None = None
    stake: Stake | None = None
    joint: JointStake | None = None
    answer: AcceptedAnswer | None = None
    review: ReviewDetails | None = None
    referral: Referral | None = None
    rounds: list[SlowRound] | None = None
    """None until the repair stage has run. Only the last round can be free of an objection."""
    sighting: Sighting | None = None
    """Until the case has met the ring of recent inputs."""
    theme: ThemeMark | None = None

    def withdraw_answer(self) -> None:
        """Forget that the risk gate accepted an answer."""
        self.answer = self.stake = self.review = None

    def to_stored(self) -> dict[str, Any]:
        """The form that it has in a packed case, ready for `dump`."""
        stored = {
            "s1": self.proposal,
            "calibration": self.calibration,
            "met": self.arrival,
            "stake": self.stake,
            "joint": self.joint,
            "answer": self.answer,
            "review": self.review,
            "referral": self.referral,
            "rounds": self.rounds,
            "sighting": self.sighting,
            "theme": self.theme,
        }
        return {key: value for key, value in stored.items() if value is not None}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_stored`, from parsed JSON."""
        return cls(
            proposal=stored["s1"],
            calibration=stored.get("calibration"),
            arrival=GateArrival(**stored["met"]) if "met" in stored else None,
            stake=Stake(**stored["stake"]) if "stake" in stored else None,
            joint=stored.get("joint"),
            answer=stored.get("answer"),
            review=stored.get("review"),
            referral=Referral(**stored["referral"]) if "referral" in stored else None,
            rounds=[SlowRound.from_stored(one) for one in stored["rounds"]] if "rounds" in stored else None,
            sighting=stored.get("sighting"),
            theme=stored.get("theme"),
        )
