"""Run a program on a pseudo-terminal, and read its screen as a terminal emulator would show it."""

import os
import pty
import select
import subprocess
import time
from contextlib import contextmanager

import pyte

from tests.deployment import PATIENCE

COLUMNS = 80


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.received = b""
        self.screen = pyte.Screen(COLUMNS, 50)
        self._descriptor = descriptor
        self._stream = pyte.ByteStream(self.screen)

    @property
    def lines(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip().splitlines()

    def wait_for(self, text):
        """Read until a line of the screen has the text, and return that line."""
        deadline = time.monotonic() + PATIENCE
        while not any(text in line for line in self.lines):
            assert self._read(deadline), f"the program ended without showing {text!r}: {self.lines}"
        return next(line for line in self.lines if text in line)

    def finish(self):
        """Read to the end, and return the exit status."""
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait()

    def _read(self, deadline):
        ready, _, _ = select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))
        assert ready and time.monotonic() < deadline, f"it never happened: {self.lines}"
        try:
            chunk = os.read(self._descriptor, 1 << 16)
        except OSError:  # Linux ends a pseudo-terminal so
            return False
        self.received += chunk
        self._stream.feed(chunk)
        return bool(chunk)


@contextmanager
def on_terminal(*command, term="xterm", **options):
    """All three standard streams are the terminal, unless `options` redirect them."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": term, "COLUMNS": str(COLUMNS)}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*map(str, command)], env=env, **streams | options) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
