"""Running the application on uvicorn, in one process or several."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from iris_service.core.errors import ConflictError, DiskFullError, ReadOnlyError
from iris_service.service.http.authorization import require_distinct_tokens
from iris_service.service.http.uvicorn_adapter import ScoringProtocol, Supervisor
from iris_service.service.memory import compute_memory_limits, read_container_mib
from iris_service.service.monitoring.logs import create_logging_config, log_event
from iris_service.service.settings import DEFAULT_MODEL_NAME, METRICS_VARIABLE, ServerSettings
from iris_service.service.subprocesses import create_environment, tune_garbage_collector
from iris_service.storage.blobs import BlobStore
from iris_service.storage.registry import ModelRegistry
from iris_service.storage.token import get_or_create_token

# prometheus-client reads the environment as it is imported.
lazy from iris_service.service.http.app import create_app
lazy from iris_service.service.state import ApplicationState

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_SHUTDOWN_TIMEOUT_SECONDS = 20
_TCP_NOTSENT_LOWAT = 25  # From linux/tcp.h. Some builds of Python omit the constant.
_MAX_UNSENT_BYTES = 2**17


def run_server(registry: ModelRegistry, settings: ServerSettings) -> None:
    # uvicorn raises the signal again after a clean shutdown, which must not change the exit status.
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda signal_number, frame: sys.exit())
    config = uvicorn.Config(
        partial(_create_worker_app, registry, settings),
        factory=True,
        workers=settings.workers,
        loop="uvloop",
        http=ScoringProtocol,
        ws="none",
        lifespan="on",
        log_config=create_logging_config(settings.log_format),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.max_client_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    if registry.blobs.is_remote:
        _check_remote_store(registry.blobs, settings)
    require_distinct_tokens(settings, registry.blobs)
    if settings.bootstrap and not registry.list_models():
        _train_first_model(registry)
    with _create_listener(settings.host, settings.port) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log_event("serving", url=url, store=registry.blobs.location, workers=settings.workers)
        _check_container_memory(settings)
        os.environ.pop(METRICS_VARIABLE, None)
        if settings.workers == 1:
            uvicorn.Server(config).run([listener])
            return
        # A container has shared memory even where its root file system is read-only.
        parent_directory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        with TemporaryDirectory(prefix="iris-metrics-", dir=parent_directory) as metrics_directory:
            os.environ[METRICS_VARIABLE] = metrics_directory
            Supervisor(config, [listener]).run()


def _create_worker_app(registry: ModelRegistry, settings: ServerSettings) -> ASGIApp:
    """uvicorn calls this in each worker, after it has installed its signal handlers."""
    supervisor = multiprocessing.parent_process()
    try:
        state = ApplicationState(registry, settings)
    except FileNotFoundError:
        if supervisor and not supervisor.is_alive():  # Another worker has removed the metrics directory.
            sys.exit()
        raise
    app = create_app(state)
    # uvicorn ends the lifespan only after the last request, and a request may be waiting for a job.
    _prepend_stop_handler(state.job_runner.begin_shutdown)
    if supervisor:
        threading.Thread(target=_exit_with_supervisor, args=[supervisor], daemon=True).start()
    tune_garbage_collector()
    return app


def _prepend_stop_handler(callback: Callable[[], None]) -> None:
    previous_handler = signal.getsignal(signal.SIGTERM)

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        callback()
        if callable(previous_handler):
            previous_handler(signal_number, frame)

    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, handle_signal)


def _exit_with_supervisor(supervisor: multiprocessing.process.BaseProcess) -> None:
    """A worker whose supervisor was killed must release the port."""
    supervisor.join()
    shutil.rmtree(os.environ[METRICS_VARIABLE], ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)


def _check_remote_store(blobs: BlobStore, settings: ServerSettings) -> None:
    if not settings.token:
        get_or_create_token(blobs)  # It raises the error that says why a token is required.
    with suppress(ReadOnlyError, DiskFullError):  # Such a server can still score.
        blobs.verify_conditional_writes()
    blobs.list("models")


def _check_container_memory(settings: ServerSettings) -> None:
    container_mib = read_container_mib()
    total_mib = compute_memory_limits(settings, container_mib).total_mib
    if container_mib and total_mib > container_mib:
        log_event("memory_limits_exceed_container", logging.WARNING, total_mib=total_mib, container_mib=container_mib)


def _train_first_model(registry: ModelRegistry) -> None:
    log_event("training_first_model", model=DEFAULT_MODEL_NAME)
    module = "iris_service.service.jobs.bootstrap"
    command = [sys.executable, "-P", "-m", module, registry.blobs.location, DEFAULT_MODEL_NAME]
    process = subprocess.run(command, stderr=subprocess.PIPE, text=True, env=create_environment())
    if process.returncode:
        raise ConflictError(f"The first model could not be trained. {process.stderr.strip()}")


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    dual_stack = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=dual_stack)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}, so choose another --port or --host: {error.strerror}."
        raise ConflictError(message) from None
    # Otherwise the kernel takes megabytes of a response at once, and a slow download looks stalled in between.
    if sys.platform == "linux":
        with suppress(OSError):  # Sandboxed kernels may lack the option.
            listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)
    return listener
