import psutil
import pytest

from tests.apps import PAYMENTS, values
from tests.deployment import eventually
from vouchline.streams.local.broker import free_port


def all_ended(processes):
    return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)


def test_sigterm_stops_every_worker_cleanly(deploy):
    run = deploy(PAYMENTS).run("--workers", "2")
    workers = run.workers()
    assert run.stop() == 0
    assert len(workers) == 2 and all_ended(workers)
    assert "Traceback" not in run.log.read_text()


def test_workers_do_not_outlive_a_supervisor_that_is_killed(deploy):
    run = deploy(PAYMENTS).run()
    workers = run.workers()
    run.process.kill()
    assert workers and eventually(lambda: all_ended(workers))


def test_run_ends_when_a_restarted_worker_finds_the_app_broken(deploy):
    app = deploy(PAYMENTS)
    run = app.run()
    app.edit("def by_size(amount", "def by_size(amout")
    run.workers()[0].kill()
    assert run.process.wait(60) == 2
    assert "by_size reads amout" in run.log.read_text()


@pytest.mark.parametrize("command", [["run"], ["send", "-"], ["verify"]])
def test_an_unreachable_broker_gets_a_plain_message(deploy, command):
    address = f"127.0.0.1:{free_port()}"
    refused = deploy(PAYMENTS, address).command(*command)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert f"cannot reach Kafka at {address}" in refused.stderr


def test_modules_of_the_user_that_have_our_folders_names_do_no_harm(deploy):
    app = deploy(PAYMENTS.replace("LIMIT = 1000", "from schemas import LIMIT\nprint('loaded')"))
    (app.directory / "schemas.py").write_text("LIMIT = 3")
    app.run()
    assert app.command("send", "-", stdin=b'{"id": "a", "amount": 4}').stdout == ""
    assert values(app.command("tail", "--count", "1").json()) == {"a": "refuse"}
