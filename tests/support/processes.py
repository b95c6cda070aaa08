"""The real command, and a real server on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.assertions import wait_until

COMMAND = str(Path(sys.executable).with_name("iris-service"))


def create_environment(**overrides):
    return os.environ | {name: str(value) for name, value in overrides.items()}


def run_cli(store_directory, *arguments, stdin=None, status=0, variables=None, **options):
    command = [COMMAND, *map(str, arguments)]
    process = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        env=create_environment(IRIS_STORE=store_directory, **variables or {}),
        **options,
    )
    assert process.returncode == status, process.stderr.decode()
    return process


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def interrupt_system_call(process):
    """Stop and continue it, as Ctrl-Z and `fg` do. A `write` that was blocked then returns a partial count."""
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    process.resume()


class ServerProcess:
    """`iris-service serve` on a free port. `http` has no token, and `admin` has it."""

    def __init__(self, store_directory, *flags, prefix=(), command=COMMAND, cwd=None, **variables):
        self.store_directory = Path(store_directory)
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._token = create_environment(**variables).get("IRIS_TOKEN")
        arguments = [*prefix, command, "serve", "--store", store_directory, "--port", 0, *flags]
        self.process = psutil.Popen(
            list(map(str, arguments)), stderr=self._log, env=create_environment(**variables), cwd=cwd
        )
        self.http = self.admin = None

    def __enter__(self):
        try:
            self.url = wait_until(self._find_url)[0].replace("[::]", "[::1]")
            self.port = int(self.url.rpartition(":")[2])
            self.http = httpx.Client(base_url=self.url, timeout=120)
            self.http.get("/health/live").raise_for_status()
            self.token = self._token or (self.store_directory / "token").read_text()
            self.headers = {"authorization": f"Bearer {self.token}"}
            self.admin = httpx.Client(base_url=self.url, timeout=120, headers=self.headers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for client in filter(None, [self.http, self.admin]):
            client.close()
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)
        log = self.log
        self._log.close()
        assert "Traceback" not in log, log

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def list_process_tree(self):
        return [self.process, *self.process.children(recursive=True)]

    def wait_for_workers(self, count):
        wait_until(lambda: sum(bool(child.net_connections()) for child in self.list_process_tree()[1:]) == count)

    def list_job_processes(self):
        return self.list_subprocesses("iris_service.service.jobs.process:execute_job")

    def list_subprocesses(self, entry_point):
        matches = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                if entry_point in child.cmdline():
                    matches.append(child)
        return matches

    def submit_job(self, settings, model="iris"):
        response = self.admin.post(f"/models/{model}/train?wait=false", json=settings)
        assert response.status_code == 202, response.text
        return response.url.join(response.headers["location"]).path

    def wait_for_job(self, location, **expected):
        return wait_until(lambda: (job := self.admin.get(location).json()).items() >= expected.items() and job)

    def _find_url(self):
        assert self.process.poll() is None, self.log
        return re.search(r"http://(?:[\d.]+|\[[:\d]+\]):\d+(?=\D)", self.log)
