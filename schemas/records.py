"""The records that users write and read: input records, decisions and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from vouchline.schemas.answers import AnswerType
from vouchline.schemas.chain import Trace
from vouchline.schemas.quotes import Quote
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import plain

FORMAT = 1
"""The version of every JSON record that we write."""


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
        """Where it stood. The timestamp tells it from the same offset of a recreated topic."""
        return f"{self.topic}/{self.partition}/{self.offset}@{self.timestamp}"

    @property
    def origin(self) -> dict[str, Any]:
        return dict(zip(self._fields[:4], self, strict=False))


@stable_name("Answer", by_value=True)
@dataclass(slots=True)
class Answer:
    value: Any
    status: Literal["ok", "forced", "abstain"]
    by: Literal["s1", "s2", "human"] | None
    confidence: float | None
    """None where a model does not say."""
    reasons: list[str]
    promise: dict[str, Any] | None = None
    """Under a promise: its `kind` and `limit`, this answer's `risk`, and what is `proved` and `measured`."""
    calibration: str | None = None
    """The version of the calibration record that dispatch went by, if there was one."""
    evidence: Sequence[Quote[Any]] = ()
    """The quotes that it rests on."""

    @classmethod
    def of(cls, given: Mapping[str, Any], kind: AnswerType | None = None) -> "Answer":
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


@stable_name("Decision", by_value=True)
@dataclass(slots=True)
class Decision:
    """The answers to one event. `decision[question]` is an `Answer`."""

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
        answers = {}
        for name, given in record["answers"].items():
            answers[name] = Answer.of(given, types.get(name))
        return cls(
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

    def __getitem__(self, question: str) -> Answer:
        return self.answers[question]

    @property
    def trace(self) -> Trace:
        if self._trace is None:
            raise AttributeError("a decision read from a topic has no trace at hand; use Client.trace(case)")
        return self._trace

    def to_dict(self) -> dict[str, Any]:
        """The decision as it stands on the decisions topic."""
        names = ("case", "id", "revision", "app", "version", "at", "head", "answers")
        record = {"format": FORMAT, **{name: plain(getattr(self, name)) for name in names}}
        for name, answer in self.answers.items():
            told = record["answers"][name]
            told["evidence"] = [
                {key: quote[key] for key in ("of", "text", "start", "end")} for quote in told["evidence"]
            ]
            if isinstance(answer.value, Quote):
                told["value"] = {key: told["value"][key] for key in ("text", "start", "end", "value")}
        return tidy(record)


def tidy(decision: dict[str, Any]) -> dict[str, Any]:
    """In JSON an answer with no promise, calibration or evidence has no such key. Avro and `Answer` must have one."""
    for answer in decision["answers"].values():
        for name in ("promise", "calibration", "evidence"):
            if not answer.get(name):
                answer.pop(name, None)
    return decision


class Label(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    question: str
    value: Any = None
    by: str | None = Field(default=None, max_length=200)
    case: str | None = None
    kind: Literal["ruling", "outcome", "retract"] = "ruling"
