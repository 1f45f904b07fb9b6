"""The records that users write and read: input records, decisions and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from vouchline.schemas.answers import AnswerType
from vouchline.schemas.chain import Trace
from vouchline.schemas.display import displays
from vouchline.schemas.quotes import Quote
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import plain

FORMAT = 1
"""The version of every JSON record that we write."""
MAX_NOTE = 2000
"""How many characters a label's note may have."""

LabelKind = Literal["ruling", "outcome", "retract", "correction"]


class KafkaRecord(NamedTuple):
    """A record as it came from a topic, with the headers that we use."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]

    @property
    def place(self) -> str:
        """Its topic, partition and offset as text. The timestamp tells it from that offset of a recreated topic."""
        return f"{self.topic}/{self.partition}/{self.offset}@{self.timestamp}"

    @property
    def origin(self) -> dict[str, Any]:
        """Where it came from, as a dead letter says it."""
        return {"topic": self.topic, "partition": self.partition, "offset": self.offset, "timestamp": self.timestamp}


@stable_name("Answer", by_value=True)
@dataclass(slots=True)
class Answer:
    """The answer to one question in a decision.

    Attributes:
        value: Of the question's type, or None for an abstention.
        status: "ok"; "forced" if a hard check or a limit set it; or "abstain" if a person must decide.
        by: "s1" for the rule, a check or the fast model, "s2" for the slow path, "human" for a ruling, "timeout" for
            a default that a clock gave, or None for an abstention.
        confidence: From 0 to 1, or None where a model does not say.
        reasons: Why, in sentences.
        promise: Under a promise: its `kind` and `limit`, this answer's `risk`, and what is `proved` and `measured`.
        calibration: The version of the calibration record that was in force, if there was one.
        evidence: The quotes that it rests on.
    """

    value: Any
    status: Literal["ok", "forced", "abstain"]
    by: Literal["s1", "s2", "human", "timeout"] | None
    confidence: float | None
    reasons: list[str]
    promise: dict[str, Any] | None = None
    calibration: str | None = None
    evidence: Sequence[Quote[Any]] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any], kind: AnswerType | None = None) -> "Answer":
        """Read an answer from its JSON form.

        Args:
            given: One of the `answers` of a record on the decisions topic.
            kind: The question's type, to give `value` as the app declared it. With None, it stays JSON.

        Returns:
            The answer.
        """
        return cls(
            kind.typed(given["value"]) if kind else given["value"],
            given["status"],
            given["by"],
            given["confidence"],
            given["reasons"],
            given.get("promise"),
            given.get("calibration"),
            [Quote(**quote) for quote in given["evidence"]] if "evidence" in given else (),
        )


class _MayHaveCanary:
    """The mark is no field of `Decision`, whose fields are hashed into the version of an app that holds one."""

    __slots__ = ("_canary",)
    _canary: Mapping[str, Any]


@stable_name("Decision", by_value=True)
@dataclass(slots=True)
class Decision(_MayHaveCanary):
    """The answers to one event. `decision[question]` is an `Answer`.

    Attributes:
        case: The name that Vouchline gave this event and its trace.
        id: The event's own id.
        revision: Goes up by one with each ruling, default or order that decides it again.
        app: The app's name.
        version: The catalog version of the app that decided.
        at: When it was decided, in ISO 8601 and UTC.
        head: The hash of the last link of its trace.
        answers: By question.
    """

    case: str
    id: str
    revision: int
    app: str
    version: str
    at: str
    head: str
    answers: dict[str, Answer]
    _trace: Trace | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, record: Mapping[str, Any], types: Mapping[str, AnswerType], trace: Trace | None = None) -> "Decision":
        """Read a decision from its JSON form.

        Args:
            record: A record of the decisions topic.
            types: By question, its type. The answers to other questions stay JSON.
            trace: Its trace, if that is at hand.

        Returns:
            The decision.
        """
        answers = {}
        for name, given in record["answers"].items():
            answers[name] = Answer.of(given, types.get(name))
        decision = cls(
            record["case"],
            record["id"],
            record["revision"],
            record["app"],
            record["version"],
            record["at"],
            record["head"],
            answers,
            trace,
        )
        if "canary" in record:
            decision._canary = record["canary"]  # type: ignore[misc]  # mypy overlooks the inherited slot
        return decision

    def __getitem__(self, question: str) -> Answer:
        return self.answers[question]

    def __repr__(self) -> str:
        return str(displays().decision_text(self))

    def _repr_html_(self) -> str:
        return str(displays().decision_html(self))

    @property
    def canary(self) -> Mapping[str, Any] | None:
        """If a canary gave the answers: its `version`, its `share` of the keys, and the version it ran `beside`."""
        return getattr(self, "_canary", None)

    @property
    def trace(self) -> Trace:
        """The hash-chained record of how it was decided, for `App.replay` and `App.explain`.

        Raises:
            AttributeError: The decision was read from a topic. Use `Client.trace` then.
        """
        if self._trace is None:
            raise AttributeError("a decision read from a topic has no trace at hand; use Client.trace(case)")
        return self._trace

    def to_dict(self) -> dict[str, Any]:
        """Give the decision its JSON form.

        Returns:
            The record as it stands on the decisions topic.
        """
        names = ("case", "id", "revision", "app", "version", "at", "head", "answers")
        record = {"format": FORMAT, **{name: plain(getattr(self, name)) for name in names}}
        for name, answer in self.answers.items():
            wire = record["answers"][name]
            wire["evidence"] = [
                {key: quote[key] for key in ("of", "text", "start", "end")} for quote in wire["evidence"]
            ]
            if isinstance(answer.value, Quote):
                wire["value"] = {key: wire["value"][key] for key in ("text", "start", "end", "value")}
        if self.canary:
            record["canary"] = self.canary
        return tidy(record)


def tidy(decision: dict[str, Any]) -> dict[str, Any]:
    """Remove each answer's `promise`, `calibration` and `evidence` where they are empty: JSON leaves those keys out.

    So it does with an empty `canary`, and with the `model` of one.
    """
    if "canary" in decision and (mark := decision.pop("canary")):
        decision["canary"] = {name: value for name, value in mark.items() if value is not None}
    for answer in decision["answers"].values():
        for name in ("promise", "calibration", "evidence"):
            if not answer.get(name):
                answer.pop(name, None)
    return decision


class Label(BaseModel):
    """A record of the labels topic: a person's ruling, its correction, a true outcome, or a retraction."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    question: str
    value: Any = None
    by: str | None = Field(default=None, max_length=200)
    case: str | None = None
    kind: LabelKind = "ruling"
    note: str | None = Field(default=None, max_length=MAX_NOTE)
    """Why, in the sender's words. The trace keeps it if the label makes a revision."""
    replaces: int | None = Field(default=None, ge=0, lt=2**31)
    """The revision that its sender saw. A ruling or a correction with it is lost if the answer has changed since."""
