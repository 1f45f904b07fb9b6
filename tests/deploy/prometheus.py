"""A real Prometheus on loopback, with the committed configuration and rules."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.deployment import eventually
from vouchline.streams.local.broker import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; Debian's prometheus has it")
    return path


def promtool(*arguments, stdin=b""):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True, timeout=100)
    return done.returncode, (done.stdout + done.stderr).decode()


class Prometheus:
    """It takes some seconds to find its targets, so it is started before they are."""

    def __init__(self, folder, token, targets):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / file) for file in config["rule_files"]]
        [job] = config["scrape_configs"]
        job["static_configs"], job["authorization"]["credentials_file"] = [{"targets": targets}], "token"
        (folder / "token").write_text(token)
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self._process = subprocess.Popen([*command, f"--web.listen-address={address}", "--log.level=warn"], cwd=folder)
        self._client = httpx2.Client(base_url=f"http://{address}", trust_env=False, timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.close()
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        with suppress(httpx2.ConnectError):
            return self._client.get("/-/ready").is_success

    def ready(self):
        return eventually(self._is_ready)

    def get(self, path, **parameters):
        reply = self._client.get(f"/api/v1/{path}", params=parameters).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def query(self, query, **parameters):
        """Each series as its labels and its value."""
        found = self.get("query", query=query, **parameters)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def value(self, query):
        return next((value for _, value in self.query(query)), None)
