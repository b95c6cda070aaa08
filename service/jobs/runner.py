"""A worker's own jobs. Each waits in the store's queue, and then runs in a supervised subprocess."""

import asyncio
import logging
import math
import signal
import time
from asyncio import to_thread
from collections.abc import Iterable
from contextlib import suppress

from iris_service.core.errors import (
    ApplicationError,
    JobTimeoutError,
    NotFoundError,
    OutOfMemoryError,
    ProcessInterruptedError,
    StorageError,
    StoreUnavailableError,
)
from iris_service.service import ipc, subprocesses
from iris_service.service.jobs.store import Job, JobStore
from iris_service.service.monitoring import metrics
from iris_service.service.monitoring.logs import log_event
from iris_service.service.settings import ServerSettings
from iris_service.storage.blobs import BlobStore, LeasedBlob
lazy from iris_service.service.jobs.process import JobSpec, execute_job
lazy from iris_service.service.jobs.request import TrainingRequest

_SHUTDOWN_GRACE_SECONDS = 5


class JobRunner:
    def __init__(self, blobs: BlobStore, job_store: JobStore, settings: ServerSettings, memory_mib: int) -> None:
        self._blobs = blobs
        self._job_store = job_store
        self._settings = settings
        self._memory_mib = memory_mib
        self._tasks: set[asyncio.Task[Job]] = set()
        self._shutdown_deadline = math.inf

    async def submit_job(self, request: TrainingRequest, body: Iterable[bytes]) -> tuple[Job, asyncio.Task[Job]]:
        """Return the queued job, and a task that returns it once it has finished."""
        job, input_blob = await to_thread(self._enqueue_job, request.model_name, body)
        task = asyncio.create_task(self._execute_job(job, input_blob, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return job, task

    def begin_shutdown(self) -> None:
        """Set a deadline for jobs, so that the requests that wait on them get a response before the server exits."""
        deadline = time.monotonic() + self._settings.drain_seconds + _SHUTDOWN_GRACE_SECONDS
        self._shutdown_deadline = min(self._shutdown_deadline, deadline)

    async def close(self) -> None:
        self.begin_shutdown()
        await asyncio.gather(*self._tasks)

    def _enqueue_job(self, model_name: str, body: Iterable[bytes]) -> tuple[Job, LeasedBlob]:
        job, input_blob = self._job_store.create_job(model_name, self._settings.max_waiting_jobs)
        try:
            input_blob.write_chunks(body)
        except StorageError as error:
            input_blob.close()
            self._finish_job(job.mark_failed(error))
            raise
        return job, input_blob

    async def _execute_job(self, job: Job, input_blob: LeasedBlob, request: TrainingRequest) -> Job:
        try:
            try:
                job = await self._wait_in_queue(job)
                if not job.is_finished:
                    job = await self._run_subprocess(job, request)
            except ApplicationError as error:
                job = job.mark_failed(error)
            job = await to_thread(self._finish_job, job)
        finally:
            await to_thread(input_blob.close)
        _report_finished_job(job)
        return job

    def _finish_job(self, job: Job) -> Job:
        with suppress(StorageError, NotFoundError):  # A waiting request gets the result even if the store cannot.
            job = self._job_store.finish_job(job)
        with suppress(StorageError, OSError):
            self._job_store.delete_input(job.id)
        self._blobs.remove_temporary_files()
        return job

    async def _wait_in_queue(self, job: Job) -> Job:
        while time.monotonic() < self._shutdown_deadline:
            active_jobs = await to_thread(self._job_store.list_active_jobs)
            if job.id not in (waiting_job.id for waiting_job in active_jobs[1:]):
                return await to_thread(self._mark_running, job.id)
            await asyncio.sleep(self._job_store.poll_seconds)
        raise _create_shutdown_error()

    def _mark_running(self, job_id: str) -> Job:
        with self._job_store.lock_job(job_id) as job:
            if not job.is_finished:
                job.state, job.stage = "running", "starting"
                self._job_store.write_job(job)
        return job

    async def _run_subprocess(self, job: Job, request: TrainingRequest) -> Job:
        log_event("job_started", job=job.id, model=job.model)
        deadline = time.monotonic() + self._settings.max_job_seconds
        entry_point = f"{execute_job.__module__}:{execute_job.__name__}"
        process = await subprocesses.start_subprocess(entry_point, self._settings, self._memory_mib)
        assert process.stdin
        assert process.stdout
        ipc.send_message(process.stdin, JobSpec(self._blobs.location, job, request))
        result: asyncio.Task[Job] = asyncio.create_task(ipc.receive_message(process.stdout))
        try:
            while not result.done():
                await asyncio.wait([result], timeout=self._job_store.poll_seconds)
                if not result.done() and (job := await to_thread(self._poll_job, job, deadline)).is_finished:
                    return job
            with suppress(EOFError):
                return result.result()
            status = await process.wait()
        finally:
            result.cancel()
            await asyncio.gather(result, return_exceptions=True)
            await subprocesses.stop_subprocess(process)

        job = await to_thread(self._job_store.get_job, job.id)
        if status == -signal.SIGABRT:  # Native code aborts when an allocation fails.
            return job.mark_failed(OutOfMemoryError(subprocesses.describe_memory_limit(self._memory_mib)))
        return job.mark_interrupted(f" with status {status}, as it does when the machine is out of memory")

    def _poll_job(self, job: Job, deadline: float) -> Job:
        """Finishing a job waits for its lock, so the process is not killed while it saves, or holds that lock."""
        with suppress(StoreUnavailableError):
            job = self._job_store.get_job(job.id)
        if job.is_finished:
            return self._finish_job(job)
        if time.monotonic() <= min(deadline, self._shutdown_deadline):
            return job
        if time.monotonic() <= deadline:
            return self._finish_job(job.mark_failed(_create_shutdown_error()))
        seconds = self._settings.max_job_seconds
        message = f"The job passed its time limit of {seconds:g} s (max_job_seconds): use fewer rows or steps."
        return self._finish_job(job.mark_failed(JobTimeoutError(message)))


def _create_shutdown_error() -> ProcessInterruptedError:
    return ProcessInterruptedError("The server stopped before the job ended: train again.")


def _report_finished_job(job: Job) -> None:
    metrics.record_finished_job(job.state)
    if result := job.result:
        log_event("job_succeeded", job=job.id, model=job.model, version=result.version)
        outcome = "promoted" if result.promoted else "held"
        log_event(outcome, model=job.model, version=result.version, reason=result.reason_code)
    else:
        level = logging.WARNING if job.state == "failed" else logging.INFO
        log_event(f"job_{job.state}", level, job=job.id, model=job.model, code=job.code)
