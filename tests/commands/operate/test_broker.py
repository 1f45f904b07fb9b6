import socket
import subprocess

import psutil
import pytest

from tests.apps import PAYMENTS
from tests.commands.operate.test_run import all_ended
from tests.deployment import VOUCHLINE, vouchline
from vouchline.streams.local.broker import free_port


@pytest.mark.soak
def test_the_broker_listens_on_loopback_alone_and_keeps_its_data(deploy, tmp_path):
    for start in range(2):
        port = free_port()
        command = [*VOUCHLINE, "broker", "--port", str(port), "--dir", tmp_path / "a dir: with 100% odd #signs"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
            try:
                assert f"ready at 127.0.0.1:{port}" in broker.stdout.readline()
                (java,) = psutil.Process(broker.pid).children()
                assert {c.laddr.ip.removeprefix("::ffff:") for c in java.net_connections()} == {"127.0.0.1"}
                if start == 0:
                    app = deploy(PAYMENTS, f"127.0.0.1:{port}")
                    assert app.command("send", "-", stdin=b"id,amount\na,1").returncode == 0
                else:
                    kept = vouchline(
                        "tail", app.address, "--topic=events", "--count=1", f"--bootstrap=127.0.0.1:{port}"
                    )
                    assert kept.json() == [{"id": "a", "amount": 1}]
            finally:
                broker.terminate()
        assert broker.returncode == 0 and all_ended([java])


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = vouchline("broker", "--port", taken.getsockname()[1])
    assert refused.returncode == 2 and "choose another with --port" in refused.stderr
