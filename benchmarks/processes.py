"""Installing the peers, and starting servers and commands."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
COMMAND = Path(sys.executable).with_name("iris-service")
PEER_DIRECTORY = ROOT / "benchmarks/peers"
TOKEN = "benchmark"
CORES = sorted(os.sched_getaffinity(0))[:2]
SERVER_CORE, LOAD_CORE, BOTH_CORES = (
    ["taskset", "-c", ",".join(map(str, cores))] for cores in (CORES[:1], CORES[1:], CORES)
)

_CONSTRAINTS = ["-c", ROOT / "constraints.txt"]
_FASTAPI = ["fastapi", "uvicorn", "uvloop", "httptools", "numpy", "orjson"]
_REQUIREMENTS = {
    "fastapi": [*_CONSTRAINTS, *_FASTAPI],
    "sklearn": [*_CONSTRAINTS, "scikit-learn", "pandas"],
    "catboost": [*_FASTAPI, "catboost==1.2.10", "pandas"],
    "lightgbm": [*_CONSTRAINTS, *_FASTAPI, "lightgbm==4.7.0", "pandas"],
    "onnxruntime": ["onnxruntime", "pandas"],
    "mosec": ["mosec==0.9.8", "numpy", "orjson"],
    "mlserver": ["mlserver==1.7.1", "uvloop<0.22", "httptools"],
}
# They lack this project's Python.
_PYTHON_VERSIONS = {"mlserver": ">=3.11,<3.13", "catboost": ">=3.12,<3.15", "onnxruntime": "3.14"}
# BLAS threads only hurt at these sizes, for the peers too. The last two switch off the peers' telemetry.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("IRIS_", "PORT"))}
ENVIRONMENT |= {"IRIS_TOKEN": TOKEN, "OPENBLAS_NUM_THREADS": "1", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}
_FASTAPI_MODULES = {"fastapi": "with_fastapi", "catboost": "with_boosting", "lightgbm": "with_boosting"}
_START_TIMEOUT_SECONDS = 60


class Server(NamedTuple):
    process: psutil.Popen
    port: int
    startup_seconds: float

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


class ProcessUsage(NamedTuple):
    output: bytes
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure_process(*command):
    start_time = time.perf_counter()
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=stderr)
        with process.stdout:
            output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        assert not process.returncode, stderr.read().decode()
    return ProcessUsage(
        output, time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def install_peer(peer):
    """Return the Python of the peer's own environment. uv creates it, because pip cannot resolve MLServer's."""
    directory = ROOT / "benchmarks/.peers" / peer
    if not (directory / "ready").exists():
        print(f"Installing {peer}", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        python_version = _PYTHON_VERSIONS.get(peer, sys.executable)
        subprocess.run([*uv, "venv", "--clear", "--python", python_version, directory], check=True)
        subprocess.run([*uv, "pip", "install", "--compile", "--python", directory, *_REQUIREMENTS[peer]], check=True)
        (directory / "ready").touch()
    return directory / "bin/python"


def run_cli(store_directory, *arguments):
    command = [COMMAND, *arguments, "--store", store_directory]
    subprocess.run(list(map(str, command)), env=ENVIRONMENT, check=True, capture_output=True)


def create_curl_command(server, path, output_path=os.devnull):
    """The command that scores a file, and asks for the response in the file's own format."""
    accept = "text/csv" if path.suffix == ".csv" else "application/json"
    url = f"{server.url}/predict"
    return ["curl", "-fsS", "-H", f"Accept: {accept}", "--data-binary", f"@{path}", url, "-o", output_path]


@contextmanager
def start_server(name, store_directory, model_name="iris", workers=1, cores=SERVER_CORE, flags=()):
    """Start "ours" or a peer, on version 1 of `model_name`, or else on its model in the directory of that name."""
    peer, port = name.partition("-")[0], _find_free_port()
    if peer == "ours":
        command = [COMMAND, "serve", "--store", store_directory, "--port", port, "--workers", workers, *flags]
    else:
        command = [install_peer(peer), *_list_peer_arguments(peer, port, workers)]
    variables = {
        "NPZ": f"{store_directory}/models/{model_name}/1.npz",
        "MODEL": f"{store_directory}/{model_name}/{peer}.model",
        "BATCH": "32" if "batching" in name else "1",
        "UNUSUAL": "1" if "unusual" in name else "",
    }
    start_time = time.perf_counter()
    process = psutil.Popen(
        list(map(str, [*cores, *command])),
        cwd=PEER_DIRECTORY,
        env=ENVIRONMENT | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _is_ready(peer, port, model_name):
            if process.poll() is not None or time.perf_counter() > start_time + _START_TIMEOUT_SECONDS:
                raise RuntimeError(f"{name} did not start")
            time.sleep(0.01)
        yield Server(process, port, time.perf_counter() - start_time)
    finally:
        process.terminate()
        process.wait(60)


def _list_peer_arguments(peer, port, workers):
    if peer in _FASTAPI_MODULES:
        flags = ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
        return ["-m", "uvicorn", f"{_FASTAPI_MODULES[peer]}:app", "--port", port, "--workers", workers, *flags]
    if peer == "mosec":
        return ["with_mosec.py", "--address", "127.0.0.1", "--port", port, "--log-level", "error"]
    return ["with_mlserver.py", port, _find_free_port()]


def _is_ready(peer, port, model_name):
    path = f"/v2/models/{model_name}/ready" if peer in ("ours", "mlserver") else "/"
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        return client.recv(12) == (b"HTTP/1.1 404" if peer in _FASTAPI_MODULES else b"HTTP/1.1 200")
    return False


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
