"""A real S3 server on loopback."""

import secrets
import shutil
import subprocess
from contextlib import suppress

import httpx
import psutil

from tests.support.assertions import wait_until
from tests.support.processes import create_environment, find_free_port

MINIO = shutil.which("minio")
TOKEN = "sesame"


class S3Server:
    """MinIO with one bucket. `variables` has explicit credentials, so that nothing asks a metadata address for any."""

    def __init__(self, directory):
        self._directory = directory
        (directory / "data/bucket").mkdir(parents=True)
        self.port = find_free_port()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(8),
            "IRIS_TOKEN": TOKEN,
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def create_location(self):
        return f"s3://bucket/stores/{secrets.token_hex(4)}"

    def start(self):
        variables = create_environment(
            MINIO_ROOT_USER=self.variables["AWS_ACCESS_KEY_ID"],
            MINIO_ROOT_PASSWORD=self.variables["AWS_SECRET_ACCESS_KEY"],
            MINIO_UPDATE="off",
            MINIO_CALLHOME_ENABLE="off",
            MINIO_BROWSER="off",
        )
        command = [MINIO, "server", "--address", f"127.0.0.1:{self.port}", "--certs-dir", "certs", "data"]
        self.process = psutil.Popen(
            command, cwd=self._directory, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(self._is_ready)

    def stop(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}/minio/health/cluster").is_success
        return False
