"""nginx on loopback, with the configuration that the manual gives."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.deployment import eventually

GUIDE = Path(__file__).parents[2] / "docs/guides/serve-an-app.md"


@contextmanager
def tls_proxy(address, folder):
    """Yields the console's address behind the proxy. Its certificate is self-signed."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("nginx is not installed")
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=desk -keyout desk.key -out desk.crt"
    )
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = re.search(r"```nginx\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    server = server.replace("443", f"127.0.0.1:{port}").replace("/etc/ssl", str(folder))
    server = server.replace("http://127.0.0.1:8000", address)
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    http = f"http {{ access_log off; {scratch}\n{server} }}"
    (folder / "nginx.conf").write_text(f"daemon off; master_process off; pid pid; events {{}} {http}")

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(listens)
            yield f"https://127.0.0.1:{port}/refunds"
        finally:
            process.terminate()
