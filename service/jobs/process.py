"""The subprocess that runs one job. It reads a `JobSpec`, and sends back the finished `Job`."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from iris_service.core.errors import ApplicationError, OutOfMemoryError, StorageError, StoreUnavailableError
from iris_service.service import ipc
from iris_service.service.jobs.request import TrainingRequest
from iris_service.service.jobs.store import Job, JobStore
from iris_service.service.monitoring.logs import log_internal_error
from iris_service.service.settings import ServerSettings
from iris_service.service.subprocesses import describe_memory_limit
from iris_service.storage.registry import open_registry
from iris_service.training.publish import publish_version
lazy from iris_service.training.fit import SAVING_FRACTION  # The worker imports this module, and must not load SciPy.
lazy from iris_service.training.pipeline import train_version


class JobSpec(NamedTuple):
    store_location: str
    job: Job
    request: TrainingRequest


def execute_job(settings: ServerSettings, memory_mib: int) -> None:
    """The subprocess's entry point."""
    try:
        spec: JobSpec = ipc.read_message(sys.stdin.buffer)
    except EOFError:  # The worker has died.
        return
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    try:
        job = _train_and_publish(spec, settings)
    except ApplicationError as error:
        job = spec.job.mark_failed(error)
    except MemoryError:
        job = spec.job.mark_failed(OutOfMemoryError(describe_memory_limit(memory_mib)))
    except Exception as error:
        job = spec.job.mark_failed(log_internal_error(error))
    with suppress(BrokenPipeError):  # The worker has died.
        ipc.send_message(sys.stdout.buffer, job)
        sys.stdout.buffer.flush()


def _train_and_publish(spec: JobSpec, settings: ServerSettings) -> Job:
    store_location, job, request = spec
    registry = open_registry(store_location)
    job_store = JobStore(registry.blobs)
    next_report_time = 0.0

    def report_progress(stage: str, fraction: float) -> None:
        nonlocal next_report_time
        if stage == job.stage and time.monotonic() < next_report_time:
            return
        job.stage, job.progress = stage, fraction
        with suppress(StoreUnavailableError):  # It may be back before there is a version to save.
            if not job_store.write_progress(job):
                sys.exit()
        next_report_time = time.monotonic() + job_store.poll_seconds

    body = job_store.read_input(job.id)
    if body is None:  # The job was cancelled, which deleted its input.
        sys.exit()
    training_settings, source = request.parse_body(body, settings.max_rows)
    del body
    version = train_version(
        registry,
        job.model,
        source,
        training_settings,
        report_progress,
        limits=settings,
        max_rows=settings.max_rows,
        max_bytes=settings.max_body_bytes,
    )
    report_progress("saving", SAVING_FRACTION)
    # Cancelling takes this lock too, so a job is either cancelled or saved, and never both.
    with job_store.lock_job(job.id) as stored_job:
        if stored_job.is_finished:
            return stored_job
        job.result = publish_version(registry, job.model, version, training_settings.promote)
        job.state, job.stage, job.progress = "succeeded", "done", 1
        with suppress(StorageError, OSError):  # The version is saved, and the worker gets the result anyway.
            job_store.write_job(job)
    return job


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the worker's end of the pipe closes.
    os._exit(1)
