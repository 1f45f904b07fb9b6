"""The one Kafka broker that all processes of a test run share.

The pytest process that the user started has a keeper process, which runs this file. The keeper starts the broker when
a test first asks for it. It stops the broker and deletes its data when its standard input ends, which happens however
pytest ends, even by kill -9. The tests and the keeper talk through three files in the broker's directory.

A test that stops or reconfigures a broker starts a `LocalBroker` of its own.
"""

import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.admin import AdminClient

_WANTED, _READY, _FAILED = "wanted", "ready", "failed"
_MEMORY, _ROOM = Path("/dev/shm"), 8 << 30


class SharedBroker:
    """A test's view of the broker in `directory`. Making one waits until the broker answers."""

    def __init__(self, directory):
        self.log = directory / "kafka.log"
        (directory / _WANTED).touch()
        while not (directory / _READY).exists():
            if (directory / _FAILED).exists():
                raise RuntimeError((directory / _FAILED).read_text())
            time.sleep(0.05)
        self.bootstrap = (directory / _READY).read_text()

    def delete_topics(self, app):
        """Delete an app's topics. Thousands of idle partitions would slow the later tests."""
        admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        topics = [topic for topic in admin.list_topics(timeout=60).topics if topic.startswith(f"{app}.")]
        if topics:
            for deletion in admin.delete_topics(topics).values():
                deletion.result()


@contextmanager
def keeper():
    """Run a keeper, and yield the directory to give to `SharedBroker`."""
    # The tests create thousands of partitions. In memory and with huge pages, the broker needs less CPU for them.
    has_room = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > _ROOM
    directory = Path(tempfile.mkdtemp(prefix="vouchline-broker-", dir=_MEMORY if has_room else None))
    tuning = {"JAVA_TOOL_OPTIONS": "-Xms512m -XX:+UseTransparentHugePages"} if has_room else {}
    # It has a session of its own, so that Ctrl-C cannot interrupt its cleaning up.
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, directory],
        stdin=subprocess.PIPE,
        start_new_session=True,
        env=tuning | os.environ,
    )
    try:
        yield directory
    finally:
        process.communicate(b"\n")  # a forked child may hold the pipe, so closing it is not enough


def _keep(directory):
    while not (directory / _WANTED).exists():
        if select.select([sys.stdin], [], [], 0.05)[0]:
            return
    try:
        from vouchline.streams.local.broker import LocalBroker

        with LocalBroker(directory) as kafka:
            _publish(directory / _READY, kafka.bootstrap)
            sys.stdin.readline()
            kafka.process.kill()  # its data is thrown away, so a clean shutdown would only cost time
    except Exception as error:
        _publish(directory / _FAILED, f"the shared broker did not start: {error}")
        sys.stdin.readline()


def _publish(file, text):
    draft = file.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(file)


if __name__ == "__main__":
    try:
        _keep(Path(sys.argv[1]))
    finally:
        shutil.rmtree(sys.argv[1])
