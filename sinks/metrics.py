"""The metrics and the health of a supervisor's workers, for Prometheus."""

import hmac
import ipaddress
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from vouchline.processors.windows.summaries import LATENCIES
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import dump, parse

TOKEN = "VOUCHLINE_METRICS_TOKEN"
SILENT = 60.0
"""Seconds without a sign of life after which a worker is down."""

_COUNTER, _GAUGE, _PROMISE = CounterMetricFamily, GaugeMetricFamily, ("question", "group")
FAMILIES: dict[str, tuple[Any, tuple[str, ...], str]] = {
    "up": (_GAUGE, (), "1 if the worker is running and has lately shown a sign of life"),
    "restarts": (_COUNTER, (), "Times that the worker ended and was started again"),
    "records": (_COUNTER, ("topic",), "Records that were read and have their outcome"),
    "lag": (_GAUGE, ("topic",), "Offsets that are still to be read"),
    "commits": (_COUNTER, (), "Transactions that were committed"),
    "aborts": (_COUNTER, (), "Transactions that were aborted"),
    "dead_letters": (_COUNTER, (), "Records that became dead letters"),
    "skips": (_COUNTER, (), "Tombstones and repeats"),
    "labels": (_COUNTER, (), "Labels that were joined to their case"),
    "decisions": (_COUNTER, (), "Cases that were decided, not counting revisions"),
    "latency_seconds": (HistogramMetricFamily, (), "From an event's Kafka timestamp to its decision"),
    "answered": (_COUNTER, ("question", "by"), "Who answered: s1, s2, forced or person"),
    "answers": (_COUNTER, ("question", "value"), "Answers by value"),
    "checks_failed": (_COUNTER, ("check",), "Hard checks that failed"),
    "repairs": (_COUNTER, ("question", "result"), "Answers of the slow path: accepted, or why not"),
    "slow_calls": (_COUNTER, ("question",), "Calls of the slow path"),
    "slow_tokens": (_COUNTER, ("question",), "Tokens of the slow path"),
    "slow_cost": (_COUNTER, ("question",), "Cost of the slow path, in the unit of its prices"),
    "slow_seconds": (_COUNTER, ("question",), "Time spent on the slow path"),
    "reviews_open": (_GAUGE, (), "Cases that wait for a person"),
    "late": (_COUNTER, (), "Cases that came after their window had closed"),
    "drift": (_COUNTER, ("kind", "name"), "Drift alarms"),
    "promise_state": (_GAUGE, (*_PROMISE, "state"), "1 for the present state"),
    "promise_limit": (_GAUGE, _PROMISE, "The promised max_error or max_risk"),
    "promise_error": (_GAUGE, _PROMISE, "The labelled error in the hopping window"),
    "promise_bound": (_GAUGE, _PROMISE, "Its upper bound, with 95% confidence"),
    "promise_threshold": (_GAUGE, _PROMISE, "The highest risk that may be answered, while it is tightened"),
    "promise_supported": (_GAUGE, _PROMISE, "The highest risk up to which the labels certify the promise"),
    "promise_coverage": (_GAUGE, _PROMISE, "The share that was answered alone"),
    "promise_novel_share": (_GAUGE, _PROMISE, "The estimated share of unfamiliar inputs"),
    "promise_labels": (_GAUGE, _PROMISE, "The labels that the error rests on"),
    "promise_label_delay": (_GAUGE, _PROMISE, "Mean seconds from a decision to its label"),
    "promise_expiry_seconds": (_GAUGE, _PROMISE, "When the latest calibration goes stale, since 1970"),
}

Workers = Callable[[], Mapping[str, tuple[int | None, int]]]
"""By name, each worker's process, if it has one, and how often it was started again."""


class Metrics(NamedTuple):
    app: str
    folder: Path
    workers: Workers

    def _series(self) -> dict[str, dict[tuple[str, ...], float]]:
        found = {}
        for name, (process, restarts) in self.workers().items():
            file = self.folder / f"{name}.json"
            left: Any = parse(file.read_bytes()) if file.exists() else {"process": 0, "series": []}
            up = left["process"] == process and time.time() - file.stat().st_mtime < SILENT
            # A counter of a worker that has ended keeps its last value. A gauge would mislead.
            kept = {tuple(key): value for key, value in left["series"] if up or FAMILIES[key[0]][0] is not _GAUGE}
            found[name] = kept | {("up",): up, ("restarts",): restarts}
        return found

    def health(self) -> dict[str, bool]:
        return {name: bool(series["up",]) for name, series in self._series().items()}

    def collect(self) -> Iterator[Metric]:
        families = {
            name: kind(f"vouchline_{name}", meaning, labels=["app", "role", "worker", *labels])
            for name, (kind, labels, meaning) in FAMILIES.items()
        }
        for worker, series in self._series().items():
            own = [self.app, *worker.rsplit("-", 1)]
            latency = {key[1]: value for key, value in series.items() if key[0] == "latency_seconds"}
            if latency:
                bounds = [bound if bound == "+Inf" else str(int(bound) / 1000) for bound in LATENCIES]
                buckets = list(zip(bounds, accumulate(latency.get(bound, 0) for bound in LATENCIES), strict=True))
                families["latency_seconds"].add_metric(own, buckets, latency["sum"] / 1000)
            for (name, *labels), value in series.items():
                if name != "latency_seconds":
                    families[name].add_metric([*own, *labels], float(value))
        yield from families.values()


@contextmanager
def serving(metrics: Metrics, host: str, port: int) -> Iterator[int]:
    """Yields the port. Beyond loopback, a request must bear the token."""
    token = os.environ.get(TOKEN, "")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            borne = hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode())
            path = self.path.partition("?")[0]
            if not (_is_loopback(self.client_address[0]) or (token and borne)):
                self.send_error(401)
            elif path == "/metrics":
                self._reply(200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(metrics))
            elif path == "/health":
                health = metrics.health()
                self._reply(200 if all(health.values()) else 503, "application/json", dump(health))
            else:
                self.send_error(404)

        def _reply(self, status: int, content_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler, bind_and_activate=False) as server:
        if not (token or _is_loopback(host)):
            raise VouchlineError(f"metrics on {host} could be read from other machines; set a secret in {TOKEN}")
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
