"""The list of metrics: each one's name, type, meaning and labels."""

from typing import Literal, NamedTuple

PREFIX = "vouchline_"
WORKER_LABELS = ("app", "role", "worker")
"""Every series has these labels."""
PROCESS_ID = "process_id"
"""A gauge in each worker's file that says which process wrote it. It is not served."""
STALL = "stall"
"""A gauge in a stalled worker's file, whose label `reason` says why. It is not served."""

PROMISE_STATES = ("holding", "too little data", "at risk", "stopped")
"""From the best to the worst."""


class Family(NamedTuple):
    """A metric. `labels` are those that it has beside `WORKER_LABELS`."""

    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()


_PROMISE = ("question", "group", "term")
"""`term` is empty for a plain `max_error` or `max_risk`, and Prometheus then drops it."""
FAMILIES = {
    "up": Family("gauge", "1 if the worker is running and has lately shown a sign of life"),
    "stalled": Family("gauge", "1 if the worker gets nowhere, or keeps ending"),
    "restarts": Family("counter", "Times that the worker ended and was started again"),
    "records": Family("counter", "Records that were read and have their outcome", ("topic",)),
    "lag": Family("gauge", "Offsets that are still to be read", ("topic",)),
    "table_lag": Family("gauge", "Offsets of a table's topic that are still to be loaded", ("table",)),
    "commits": Family("counter", "Transactions that were committed"),
    "aborts": Family("counter", "Transactions that were aborted"),
    "dead_letters": Family("counter", "Records that became dead letters, but for lost rulings"),
    "lost_rulings": Family("counter", "Rulings and corrections that came after the answer had changed"),
    "skips": Family("counter", "Tombstones and repeats"),
    "labels": Family("counter", "Labels that were joined to their case"),
    "decisions": Family("counter", "Cases that were decided, not counting revisions"),
    "latency_seconds": Family("histogram", "From an event's Kafka timestamp to its decision"),
    "answered": Family("counter", "Who answered: s1, s2, forced, timeout or person", ("question", "by")),
    "answers": Family("counter", "Answers by value", ("question", "value")),
    "canary_share": Family("gauge", "The share of the keys that a canary decides", ("version",)),
    "canary_decisions": Family("counter", "Those of the decisions that a canary gave"),
    "canary_answered": Family("counter", "Who answered in those", ("question", "by")),
    "canary_answers": Family("counter", "Their answers by value", ("question", "value")),
    "defaults": Family("counter", "Defaults that were due: given or refused", ("question", "result")),
    "retries": Family("counter", "Times that a case was parked, to try a part again", ("part",)),
    "breaker_open": Family("gauge", "1 while this worker's circuit breaker spares a part", ("part",)),
    "checks_failed": Family("counter", "Hard checks that failed", ("check",)),
    "late_events": Family("counter", "Events that came after later ones of their key were counted"),
    "incomplete": Family("counter", "Cases for which an aggregate or a history was incomplete", ("fact",)),
    "repairs": Family("counter", "Answers of the slow path: accepted, or why not", ("question", "result")),
    "slow_calls": Family("counter", "Calls of the slow path", ("question",)),
    "slow_tokens": Family("counter", "Tokens of the slow path", ("question",)),
    "slow_cost": Family("counter", "Cost of the slow path, in the unit of its prices", ("question",)),
    "slow_seconds": Family("counter", "Time spent on the slow path", ("question",)),
    "reviews_open": Family("gauge", "Cases that wait for a person"),
    "reviews_overdue": Family("gauge", "Those of them that are past their due time"),
    "late": Family("counter", "Cases that came after their window had closed"),
    "drift": Family("counter", "Drift alarms", ("kind", "name")),
    "promised": Family("gauge", "1 for a question that this worker dispatches under a promise", ("question",)),
    "promise_state": Family("gauge", "1 for the present state", (*_PROMISE, "state")),
    "promise_limit": Family("gauge", "The promised max_error, max_risk or max_missed", _PROMISE),
    "promise_error": Family("gauge", "The labelled error, on the scale of the limit", _PROMISE),
    "promise_bound": Family("gauge", "Its upper bound, with 95% confidence", _PROMISE),
    "promise_threshold": Family(
        "gauge",
        "While it is tightened, the highest risk that may be answered; for a term, a share of its cut",
        _PROMISE,
    ),
    "promise_supported": Family("gauge", "Likewise, how far the labels certify the promise", _PROMISE),
    "promise_coverage": Family("gauge", "The share that was answered alone", _PROMISE),
    "promise_novel_share": Family("gauge", "The estimated share of unfamiliar inputs", _PROMISE),
    "promise_labels": Family("gauge", "The labels that the error rests on", _PROMISE),
    "promise_label_coverage": Family("gauge", "The share of what the gate passed that has such a label", _PROMISE),
    "promise_label_delay_seconds": Family("gauge", "The mean time from a decision to its label", _PROMISE),
    "promise_expiry_seconds": Family("gauge", "When the latest calibration goes stale, since 1970", _PROMISE),
}
