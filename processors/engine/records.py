"""The shapes of the JSON that the engine publishes and stores. Their keys are part of the stored format."""

from typing import Any, Literal, NotRequired, TypedDict

from vouchline.processors.cases.answers import AnswerRecord, Evidence
from vouchline.processors.cases.course import Cause
from vouchline.processors.cases.model_runs import Candidate, JointStake
from vouchline.processors.cases.themes import ThemeMark
from vouchline.schemas.canaries import CanaryMark
from vouchline.schemas.record_json import RecordJson


class DecisionRecord(TypedDict):
    """See `decision.avsc`."""

    format: int
    case: str
    id: str
    revision: int
    app: str
    version: str
    at: str
    head: str
    answers: dict[str, AnswerRecord]
    canary: NotRequired[CanaryMark]
    """See `decision2.avsc`."""


class Proposed(TypedDict):
    """A ruling that waits for a second person."""

    by: str
    value: Any
    at: str
    note: NotRequired[str]


class OpenQuestion(TypedDict):
    """What a reviewer is shown of one question."""

    reasons: list[str]
    allowed: list[Any] | None
    """The rulings that failed hard checks leave. None allows any."""
    candidates: list[Candidate]
    shortlist: list[Any] | None
    audit: float | None
    """The audit rate, if the question was answered and then drawn for audit."""
    evidence: NotRequired[list[Evidence]]
    priority: NotRequired[float]
    otherwise: NotRequired[Any]
    """The answer that it gets if nobody rules in time."""
    due: NotRequired[str]
    overdue: NotRequired[bool]
    theme: NotRequired[ThemeMark]
    # See `Brief`. The reviews of earlier versions have none of these.
    cause: NotRequired[str]
    summary: NotRequired[str]
    missing: NotRequired[list[str]]
    approval: NotRequired[bool]
    """Whether a ruling needs a second person."""
    approval_of: NotRequired[list[Any]]
    """The rulings that do, unless all do."""
    proposed: NotRequired[Proposed]


class ReviewRecord(TypedDict):
    """See `review.avsc`."""

    format: int
    case: str
    id: str
    app: str
    at: str
    questions: dict[str, OpenQuestion]
    event: dict[str, Any]
    was: NotRequired[dict[str, Any]]
    """As in the case's entry."""
    sensitive: NotRequired[list[str]]
    """Those of the entry's `secrets` that stand in the event or in a proposal, for a server to mask."""
    # The highest, the earliest and any of its questions'.
    priority: NotRequired[float]
    due: NotRequired[str]
    overdue: NotRequired[bool]


class JoinedRecord(TypedDict):
    """A label that has found its case. See `joined.avsc`."""

    format: int
    case: str
    id: str
    at: str
    question: str
    kind: str
    value: Any
    by: str | None
    answer: Any
    revised: bool
    audit: float | None
    conflict: str | None
    wrong: bool | None


class QuotedTexts(TypedDict):
    """What is needed to check that a ruling is a real quote."""

    of: dict[str, str]
    """For each open question that is answered by a quote, the name of its text."""
    locales: dict[str, str]
    texts: dict[str, str]


class StoredStake(TypedDict):
    """An answer that the risk gate passed, kept until a label shows whether it was right."""

    value: Any
    risk: float
    held: bool
    sampled: bool
    group: str
    decided: int
    joint: NotRequired[JointStake]
    """With it, a case that was left to a person has a stake too, whose value is None."""


class JudgedStake(StoredStake):
    """One that a ruling has judged. A correction of that ruling judges it again."""

    wrong: bool
    """Whether the promise's watch has been told that the answer was wrong."""


class Settled(TypedDict):
    """What a later revision did to a question, and the terms on which a person may correct that."""

    by: str | None
    """As in its answer. None if the revision opened the question again."""
    revision: int
    at: int
    teachers: NotRequired[list[str]]
    """If its theme gave it the answer, the cases whose labels had taught that."""
    # These are as in an `OpenQuestion`.
    allowed: list[Any] | None
    approval: NotRequired[bool]
    approval_of: NotRequired[list[Any]]
    priority: NotRequired[float]
    theme: NotRequired[ThemeMark]


class KeptValue(TypedDict, total=False):
    """A field, a fact or a path that an emit needs. It has a `value`, or why it `failed`."""

    value: Any
    masked: Any
    """The value with what is sensitive in it masked, if there is any."""
    lossy: bool
    """Whether JSON does not carry it exactly, so that `when` needs it computed again."""
    failed: str


class LastEmitted(TypedDict):
    """The last record of a case on one of the user's topics."""

    case: str
    revision: int
    at: str
    key: str
    """Its Kafka key, read as Latin-1."""
    values: dict[str, Any] | None
    """What it included, by name. None if it withdrew the case."""


class Timer(TypedDict):
    due: int
    fired: bool


class Revising(TypedDict):
    """A run of the stages that is under way, to make the case's next revision."""

    token: str
    cause: Cause
    until: int
    """When it counts as lost."""
    labels: NotRequired[list[RecordJson]]
    """The labels that wait for it."""
    orders: NotRequired[list[tuple[list[Any], RecordJson]]]
    """The orders that wait for it, each the fields of an `Again` with its record."""


class Arriving(TypedDict):
    """What is emitted from, once a case has met the one that it supersedes."""

    decision: DecisionRecord | None
    echo: RecordJson
    replaces_at: int | None


class Follows(TypedDict):
    """Kept of a case whose event is another app's output."""

    lineage: str
    """See `Lineage`."""
    open: NotRequired[bool]
    """Whether the other app is still to revise the event. What was emitted of it is then kept until it has."""
    forgotten: NotRequired[bool]
    """Whether an earlier revision's case may have expired, so that what was emitted of it is not known."""
    arriving: NotRequired[Arriving]
    """It is there until the entry is filed."""


class CaseEntry(TypedDict):
    """What labels need to know of a decided case."""

    case: str
    values: dict[str, Any]
    """The present answer to each question."""
    was: NotRequired[dict[str, Any]]
    """The other names that its questions and their options have had, as stored `Renames`."""
    rows: NotRequired[dict[str, Any]]
    """For each learned question, the model's input, from which a label makes a lesson."""
    stakes: NotRequired[dict[str, StoredStake]]
    labels: NotRequired[list[list[Any]]]
    """The labels so far, each as question, source, kind and value."""
    taken: NotRequired[list[list[Any]]]
    """The timestamp and a hash of each record that was taken as a ruling, a correction or a retraction."""
    seq: NotRequired[int]
    """How many links its trace has, if it has ever had a review."""
    until: NotRequired[int]
    """Until when it takes labels, if `labels_for` is not the horizon. Otherwise it does while its row is kept."""
    canary: NotRequired[CanaryMark]
    """Set if a canary made its last run."""
    follows: NotRequired[Follows]
    """With it, `emitted` stays after the review, for the case that may supersede this one."""
    themes: NotRequired[dict[str, list[Any]]]
    """By the first name of each question that has had a theme, the fields of a `Place`."""
    alarmed: NotRequired[list[str]]
    """The clocks for which it has an alarm's row."""
    cleared: NotRequired[dict[str, int]]
    """Like `themes`: its number among the reviews that the theme has cleared."""
    # These are there only if the case has had a later revision. They serve corrections.
    settled: NotRequired[dict[str, Settled]]
    judged: NotRequired[dict[str, JudgedStake]]
    replaced: NotRequired[list[str]]
    """A hash of each correction, and of each ruling that one has replaced."""
    closed: NotRequired[dict[str, Any]]
    """What `forget_if_closed` has taken from the keys below."""
    # These are there only while the case is open. Then `decision` always is.
    review: NotRequired[ReviewRecord]
    revising: NotRequired[Revising]
    waiting: NotRequired[list[str]]
    """The questions that wait for another's answer."""
    postponed: NotRequired[list[str]]
    """The questions that a deadline cut short, until their run is started."""
    timers: NotRequired[dict[str, dict[str, Timer]]]
    """By question, and by clock: "review" or "deadline"."""
    basis: NotRequired[dict[str, Any]]
    """What a further run starts from. See `case_codec.basis_of`."""
    decision: NotRequired[DecisionRecord]
    echo: NotRequired[RecordJson]
    """The event's record without its value. A revision carries the same key and headers."""
    quoting: NotRequired[QuotedTexts]
    secrets: NotRequired[list[str]]
    """The sensitive values that the event's sensitive fields do not tell: those of facts, and defaults."""
    options: NotRequired[dict[str, list[Any]]]
    """By open question, the rulings that it takes if a deploy removes it."""
    renamed: NotRequired[list[dict[str, Any]]]
    """The `Renames` that were applied to it since its last revision."""
    emit_inputs: NotRequired[dict[str, KeptValue]]
    """What emits need of the case, by name. `emissions.emit` removes it, and `emitted`, once none can revise it."""
    emitted: NotRequired[dict[str, LastEmitted]]
    """By the emit's topic."""


class EarlierEvent(TypedDict):
    """An admitted event that another with its id has followed. See `occurrences.py`."""

    until: int
    case: str | None
    place: str
    """That of its record."""
    salt: str
    """A hash of the salt of its `digests`."""
    digests: list[str]
    followed_by: list[int]
    """The `order` of the change that came next."""


class IndexRow(TypedDict, total=False):
    """What is remembered of an event id."""

    seen: list[Any]
    """The fields of a `Seen`."""
    entry: CaseEntry
    until: int
    """Until when a further case with this id makes the id ambiguous, rather than taking it over."""
    shared: bool
    """Whether other cases have this id too. Each of those has a row of its own."""
    waiting: list[RecordJson]
    """Labels that came before their case."""
    # These are for events that are another app's output. See `revision_row` and `latest_row`.
    lineage: str
    place: str
    """That of the record that was admitted. A `delivery_row` has nothing else."""
    case: str
    released: list[str]
    """In a `key_row`, the places of such records that were admitted and then became dead letters."""
    # These are for events that may share their id. See `occurrences.py`.
    occurrence: list[str]
    """The mark of the event in `seen`, and the place of its record."""
    salt: str
    earlier: EarlierEvent


class ErasureOrder(TypedDict):
    """What to remove from the state under one key. It travels on a topic, so it shows no user value."""

    key: str
    """The state key, in hex."""
    case: NotRequired[str]
    """Remove this case's entry from an index row. In a history, spare the entries of other cases with its id."""
    links: NotRequired[int]
    """How many links that case had when the erasure looked at it."""
    seen: NotRequired[bool]
    """Remove the digests of the event from an index row."""
    mark: NotRequired[str | None]
    """Remove the event with this mark from a history. None removes all of them."""
    series: NotRequired[str]
    """The series of that history. With none, it is a row of version 0.1.0."""
    ring: NotRequired[bool]
    """Remove the case from a ring of recent inputs."""
    ledger: NotRequired[Literal["case", "counted", "labels"]]
    """For the sequencer: take the case out of every aggregate, or drop the labels that wait for it.

    "counted" is "case" for a key that is a guess: it leaves no mark unless the case is there.
    """
