"""From a worker's meter to what a scraper reads, with no broker."""

import logging
import os
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.prometheus import promtool
from vouchline.commands.operate import run
from vouchline.examples import refunds, triage
from vouchline.processors.app.app import compiled
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.prometheus import exporter as exporter_module
from vouchline.sinks.prometheus.exporter import TOKEN, Metrics, serving
from vouchline.sinks.prometheus.families import FAMILIES
from vouchline.sinks.prometheus.recorder import PrometheusMeter
from vouchline.streams.kafka.topics import Topics, names_of
from vouchline.streams.runtime.progress import WorkerProgress

CALIBRATION = {"question": "team", "group": "de", "state": "at risk", "expires": "1970-01-02T00:00:00Z", "limit": 0.05}
CALIBRATION |= {"error": 0.06, "bound": 0.09, "threshold": 0.025, "supported": 0.0125, "coverage": 0.7, "labels": 150}
CALIBRATION |= {"kind": "max_error", "novel_share": 0.1, "label_coverage": 0.04, "label_delay": 12.5}


class Exporter:
    """One worker, which is this process."""

    def __init__(self, folder):
        self.file, self.workers = folder / "pipeline-0.prom", {"pipeline-0": (os.getpid(), 0)}
        self.meter, self.metrics = (
            PrometheusMeter(folder, "shop", "pipeline-0"),
            Metrics("shop", folder, lambda: self.workers),
        )
        self.server, self.port = ExitStack(), None

    def get(self, path, token=None):
        self.port = self.port or self.server.enter_context(serving([self.metrics], "127.0.0.1", 0))
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            with connection.getresponse() as reply:
                return reply.status, reply.read().decode()

    def scrape(self, name):
        """By the values of the labels that are the metric's own, in the order of their names."""
        found = {}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in (sample for sample in family.samples if sample.name == f"vouchline_{name}"):
                labels = dict(sorted(sample.labels.items()))
                assert [labels.pop(label) for label in ("app", "role", "worker")] == ["shop", "pipeline", "0"]
                labels = {
                    name: value for name, value in labels.items() if value or name != "term"
                }  # as Prometheus does
                found[*labels.values(),] = sample.value
        return found


@pytest.fixture
def exporter(tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)
    monkeypatch.setattr("vouchline.sinks.prometheus.recorder._WRITE_INTERVAL", -1)
    exporter = Exporter(tmp_path)
    with exporter.server:
        yield exporter


def answered(exporter, counts):
    exporter.meter.summary({"tallies": {"0": {"cases": 1, "by": {}, "answers": {"team": counts}}}})
    exporter.meter.beat()


def test_counters_start_at_zero_and_only_a_promise_is_announced(exporter):
    for example in (refunds, triage):
        exporter.meter.expect(compiled(example.app).plan)
    exporter.meter.beat()
    values = {("outcome", value) for value in ("refund", "inspect", "decline", "(none)")} | {("team", "(none)")}
    values |= {("queue", value) for value in ("at once", "specialist", "general", "(none)")}
    assert exporter.scrape("answers_total") == dict.fromkeys(values, 0)
    assert exporter.scrape("checks_failed_total")["in_time",] == 0
    assert exporter.scrape("promised") == {("team",): 1}


def test_a_question_has_at_most_100_values_and_the_rest_is_counted_apart(exporter):
    answered(exporter, {"other": 1} | {f"v{number}": 1 for number in range(499)})
    answered(exporter, {"v0": 2, "new": 3})
    found = exporter.scrape("answers_total")
    assert (len(found), found["team", "other"], found["team", "v0"], found["team", "(other)"]) == (101, 1, 3, 403)


def test_hostile_label_text_comes_back_as_it_was_and_forges_no_series(exporter):
    values = ['"} 1\nvouchline_up{app="forged"} 1', "back\\slash\\", "# HELP", "{{ .Value }}", "naïve 🙂"]
    answered(exporter, dict.fromkeys(values, 1))
    assert exporter.scrape("answers_total") == {("team", value): 1 for value in values}
    assert exporter.scrape("up") == {(): 1}


@given(st.lists(st.text() | st.text('\\"n\n\r{},=# \x85'), unique=True, max_size=5))
def test_any_text_survives_the_workers_file(values):
    with TemporaryDirectory() as folder:
        exporter = Exporter(Path(folder))
        answered(exporter, dict.fromkeys(values, 1))
        (answers,) = (metric for metric in exporter.metrics.collect() if metric.name == "vouchline_answers")
        assert [sample.labels["value"] for sample in answers.samples] == values
        assert exporter.metrics.reports()["pipeline-0"].up


def test_a_total_that_is_kept_elsewhere_is_set_and_forgotten_with_its_partition(exporter):
    for total in (5, 7):
        exporter.meter.set("late", total)
    exporter.meter.beat()
    assert exporter.scrape("late_total") == {(): 7}
    assert "_created" not in exporter.get("/metrics")[1]
    exporter.meter.forget()
    exporter.meter.beat()
    assert (exporter.scrape("late_total"), exporter.scrape("up")) == ({}, {(): 1})


def test_latency_is_cumulative_and_in_seconds(exporter):
    exporter.meter.summary({"latency": {"10": 2, "250": 1, "+Inf": 1, "sum": 700_210}})
    exporter.meter.beat()
    buckets = exporter.scrape("latency_seconds_bucket")
    assert [buckets[bound,] for bound in ("0.01", "0.1", "0.25", "600.0", "+Inf")] == [2, 2, 3, 3, 4]
    assert (exporter.scrape("latency_seconds_sum"), exporter.scrape("latency_seconds_count")) == ({(): 700.21}, {(): 4})


def test_a_calibration_replaces_the_last_and_what_it_lacks_is_absent(exporter):
    exporter.meter.calibration(CALIBRATION)
    exporter.meter.beat()
    for name, value in {"threshold": 0.025, "label_delay_seconds": 12.5, "expiry_seconds": 86_400}.items():
        assert exporter.scrape(f"promise_{name}") == {("de", "team"): value}
    exporter.meter.calibration(CALIBRATION | {"state": "holding", "threshold": None})
    exporter.meter.beat()
    assert exporter.scrape("promise_threshold") == {}
    assert [state for (_, _, state), value in exporter.scrape("promise_state").items() if value] == ["holding"]


def test_each_term_of_a_promise_has_its_own_series(exporter):
    exporter.meter.calibration(CALIBRATION)
    exporter.meter.calibration(CALIBRATION | {"kind": "max_missed True", "limit": 0.3})
    exporter.meter.beat()
    assert exporter.scrape("promise_limit") == {("de", "team"): 0.05, ("de", "team", "max_missed True"): 0.3}


def test_aborts_are_counted_and_the_lag_of_lost_partitions_is_dropped(exporter, monkeypatch):
    monkeypatch.setattr("vouchline.streams.runtime.progress._LAG_INTERVAL_MS", 0)
    progress = WorkerProgress(Topics(names_of(compiled(refunds.app)), 2, 1000), exporter.meter)
    lags = {("refunds.events", 0): 5, ("refunds.events", 1): 2, ("refunds._gate", 0): 9}
    progress.aborted(True)
    progress.look([], SimpleNamespace(lags=lambda: lags, ends=dict))
    assert (exporter.scrape("aborts_total"), exporter.scrape("lag")) == ({(): 1}, {("events",): 7, ("_gate",): 9})
    progress.look([], SimpleNamespace(lags=lambda: {("refunds.events", 1): 2}, ends=dict))
    assert exporter.scrape("lag") == {("events",): 2}


def test_health_is_503_while_any_worker_is_starting_silent_or_gone(exporter):
    assert exporter.get("/health") == (503, '{"pipeline-0":false}')
    exporter.meter.beat()
    assert exporter.get("/health") == (200, '{"pipeline-0":true}')
    exporter.workers["sink-0"] = None, 0
    assert exporter.get("/health") == (503, '{"pipeline-0":true,"sink-0":false}')
    del exporter.workers["sink-0"]
    os.utime(exporter.file, (0, exporter.file.stat().st_mtime - 61))
    assert exporter.get("/health")[0] == 503
    assert exporter.get("/elsewhere")[0] == 404


def test_an_obstacle_that_lasts_is_503_with_its_reason_but_the_worker_is_alive(exporter):
    exporter.meter.blocked("new", "it may pass", patience=600)
    exporter.meter.beat()
    assert (exporter.get("/health")[0], exporter.scrape("stalled")) == (200, {(): 0})
    exporter.meter.blocked("old", "a first reason", patience=0)
    exporter.meter.blocked("old", 'the "registry" is down', patience=600)
    exporter.meter.beat()
    assert exporter.get("/health") == (503, r'{"pipeline-0":false,"stalled":{"pipeline-0":"the \"registry\" is down"}}')
    assert exporter.get("/health?only=alive") == (200, '{"pipeline-0":true}')
    assert (exporter.scrape("stalled"), exporter.scrape("up")) == ({(): 1}, {(): 1})
    assert "registry" not in exporter.get("/metrics")[1]
    exporter.meter.unblocked("old")
    exporter.meter.beat()
    assert exporter.get("/health") == (200, '{"pipeline-0":true}')


def test_a_restarted_worker_is_down_until_it_beats_and_keeps_its_counters_but_no_gauge(exporter):
    exporter.meter.add("commits", 7)
    exporter.meter.set("lag", 3, "events")
    exporter.meter.beat()
    exporter.workers["pipeline-0"] = os.getpid() + 1, 1
    found = [exporter.scrape(name) for name in ("up", "restarts_total", "commits_total", "lag")]
    assert found == [{(): 0}, {(): 1}, {(): 7}, {}]


def test_a_metric_of_a_later_release_or_a_torn_file_does_not_break_the_scrape(exporter):
    exporter.file.write_text(
        "# TYPE vouchline_novel gauge\nvouchline_novel 1\n# TYPE vouchline_commits_total counter\n"
        'vouchline_commits_total{app="shop",role="pipeline",worker="0"} 2\n'
    )
    assert exporter.scrape("commits_total") == {(): 2}
    exporter.file.write_text("{")
    assert exporter.scrape("up") == {(): 0}


def test_a_token_guards_all_but_a_local_probe_of_health(exporter, monkeypatch):
    monkeypatch.setenv(TOKEN, "sesame\n")
    exporter.meter.beat()
    tokens = (None, "sesam", "sésame", "sesame")
    assert [exporter.get("/metrics", token)[0] for token in tokens] == [401, 401, 401, 200]
    assert exporter.get("/health")[0] == 200
    monkeypatch.setattr(exporter_module, "is_loopback", lambda host: False)  # as if the client were on another machine
    assert [exporter.get("/health", token)[0] for token in tokens] == [401, 401, 401, 200]


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "metrics.invalid"])
def test_nothing_listens_beyond_loopback_without_a_token(exporter, monkeypatch, host):
    monkeypatch.setenv(TOKEN, " ")
    monkeypatch.setattr(exporter_module, "start_http_server", lambda *_: pytest.fail("it was about to listen"))
    with pytest.raises(VouchlineError, match=TOKEN), serving([exporter.metrics], host, 0):
        pass


def test_a_taken_port_stops_a_run_only_if_it_was_asked_for(exporter, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken, ExitStack() as stack:
        with pytest.raises(VouchlineError, match="name another port with --metrics"):
            run._serve_metrics(stack, exporter.metrics, taken.getsockname())
        monkeypatch.setattr(run, "METRICS_PORT", taken.getsockname()[1])
        run._serve_metrics(stack, exporter.metrics, None)
    assert [record.levelno for record in caplog.records if "cannot serve" in record.message] == [logging.WARNING]


def test_promtool_finds_no_fault_in_any_metric(exporter):
    exporter.meter.summary({"latency": {"10": 1, "sum": 4}})
    for name, family in FAMILIES.items():
        if name != "latency_seconds":
            exporter.meter.set(name, 1, *['a "quoted"\nline\\'] * len(family.labels))
    exporter.meter.beat()
    text = exporter.get("/metrics")[1]
    assert sum(bool(family.samples) for family in text_string_to_metric_families(text)) == len(FAMILIES)
    assert promtool("check", "metrics", stdin=text.encode()) == (0, "")
