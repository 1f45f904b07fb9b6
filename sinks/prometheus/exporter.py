"""The metrics and the health of a supervisor's workers, for Prometheus."""

import hmac
import ipaddress
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from pathlib import Path
from socketserver import ThreadingTCPServer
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
    "promised": (_GAUGE, ("question",), "1 for a question that this worker dispatches under a promise"),
    "promise_state": (_GAUGE, (*_PROMISE, "state"), "1 for the present state"),
    "promise_limit": (_GAUGE, _PROMISE, "The promised max_error or max_risk"),
    "promise_error": (_GAUGE, _PROMISE, "The labelled error in the hopping window"),
    "promise_bound": (_GAUGE, _PROMISE, "Its upper bound, with 95% confidence"),
    "promise_threshold": (_GAUGE, _PROMISE, "The highest risk that may be answered, while it is tightened"),
    "promise_supported": (_GAUGE, _PROMISE, "The highest risk up to which the labels certify the promise"),
    "promise_coverage": (_GAUGE, _PROMISE, "The share that was answered alone"),
    "promise_novel_share": (_GAUGE, _PROMISE, "The estimated share of unfamiliar inputs"),
    "promise_labels": (_GAUGE, _PROMISE, "The labels that the error rests on"),
    "promise_label_coverage": (_GAUGE, _PROMISE, "The share of what the gate passed that has such a label"),
    "promise_label_delay_seconds": (_GAUGE, _PROMISE, "The mean time from a decision to its label"),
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
            writer, age, series = _left_in(self.folder / f"{name}.json")
            up = writer == process and age < SILENT
            # A counter of a worker that has ended keeps its last value. A gauge would mislead.
            kept = {key: value for key, value in series.items() if up or FAMILIES[key[0]][0] is not _GAUGE}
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


def _left_in(file: Path) -> tuple[int, float, dict[tuple[str, ...], float]]:
    """Which process wrote the file, how long ago, and its series."""
    try:
        left, age = parse(file.read_bytes()), time.time() - file.stat().st_mtime
    except (OSError, ValueError):
        return 0, SILENT, {}
    # A worker that was started again after an upgrade may know metrics that its supervisor does not.
    return left["process"], age, {tuple(key): value for key, value in left["series"] if key[0] in FAMILIES}


@contextmanager
def serving(metrics: Metrics, host: str, port: int) -> Iterator[int]:
    """Yields the port. Beyond loopback there must be a token.

    Once there is one, loopback needs it too, since a proxy's requests come from there. Only a local probe of
    /health does not.
    """
    host, token = host.strip("[]"), os.environ.get(TOKEN, "").strip()  # a secret made from a file ends in a newline
    if not (token or is_loopback(host)):
        raise VouchlineError(f"metrics on {host} could be read from other machines; set a secret in {TOKEN}")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # a scraper that gave up is no news for the log
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            borne = hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode())
            if token and not (borne or (path == "/health" and is_loopback(self.client_address[0]))):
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
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingTCPServer):  # not HTTPServer, which asks the DNS for its own name
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    with Server((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
