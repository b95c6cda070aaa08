"""Job records in the blob store, which any worker or replica can read and cancel.

An unfinished job has an `.input` blob, on which its worker holds a lease. A job without one has lost its worker.
"""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from iris_service.core.errors import (
    ApplicationError,
    ConflictError,
    JobCancelledError,
    NotFoundError,
    ProcessInterruptedError,
    QueueFullError,
    StorageError,
)
from iris_service.models.metadata import Result
from iris_service.storage.blobs import BlobStore, LeasedBlob

_MAX_RECORDS = 100
_ID_PATTERN = "[0-9a-f]{24}"
_PREFIX = "jobs"


class Job(BaseModel):
    id: str
    model: str
    created: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"] = "queued"
    progress: float = Field(0, description="From 0 to 1")
    stage: str = "queued"
    result: Result | None = None
    error: str | None = None
    code: str | None = Field(None, description="The error's code")
    details: list[dict[str, Any]] = []

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")

    def mark_failed(self, error: ApplicationError) -> Self:
        state = "cancelled" if isinstance(error, JobCancelledError) else "failed"
        return self.model_copy(update={"state": state, **error.to_dict()})

    def mark_interrupted(self, cause: str = "") -> Self:
        remediation = "check the model's versions, as it was saving" if self.stage == "saving" else "train again"
        return self.mark_failed(ProcessInterruptedError(f"The job's process died{cause}: {remediation}."))


class JobStore:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self.poll_seconds = 0.5 if blobs.is_remote else 0.1  # Between reads or writes of a running job's record.

    def create_job(self, model_name: str, max_waiting_jobs: int) -> tuple[Job, LeasedBlob]:
        """Return a queued job and its input. The job counts as interrupted once that is closed."""
        self.list_active_jobs()  # Frees the queue slots of interrupted jobs.
        with self._blobs.lock(_PREFIX):
            active_ids = self._list_ids(".input")
            if len(active_ids) > max_waiting_jobs:
                raise QueueFullError(
                    f"The queue is at its limit of {max_waiting_jobs} waiting jobs (max_waiting_jobs): try later."
                )
            for expired_id in set(self._list_ids(".json")[: 1 - _MAX_RECORDS]).difference(active_ids):
                self._blobs.delete(_get_record_key(expired_id))

            # The queue is in order of id, and another replica's clock may be ahead.
            queue_times = (int(job_id[:16], 16) + 1 for job_id in active_ids if re.fullmatch(_ID_PATTERN, job_id))
            job_id = f"{max([time.time_ns(), *queue_times]):016x}{secrets.token_hex(4)}"
            job = Job(id=job_id, model=model_name, created=datetime.now(UTC).isoformat(timespec="seconds"))
            input_blob = self._blobs.create_leased(_get_input_key(job_id))
            try:
                self.write_job(job)
            except BaseException:
                input_blob.close()
                self.delete_input(job_id)
                raise
        return job, input_blob

    def read_input(self, job_id: str) -> bytes | None:
        """The request's body, or None once the job has finished."""
        return self._blobs.get(_get_input_key(job_id))

    def delete_input(self, job_id: str) -> None:
        self._blobs.delete(_get_input_key(job_id))

    def get_job(self, job_id: str) -> Job:
        job = self._read_job(job_id)
        if job.is_finished or self._has_worker(job_id):
            return job
        cause = " or could not reach the store" if self._blobs.is_remote else ""
        with suppress(StorageError), self.lock_job(job_id) as job:
            if not job.is_finished:
                self.write_job(job.mark_interrupted(cause))
        return job if job.is_finished else job.mark_interrupted(cause)

    def list_jobs(self) -> list[Job]:
        """Newest first."""
        return list(self._iterate_jobs(self._list_ids(".json")[::-1]))

    def list_active_jobs(self) -> list[Job]:
        """The unfinished jobs, oldest first. This also deletes the inputs of interrupted ones."""
        job_ids = self._list_ids(".input")
        active_jobs = [job for job in self._iterate_jobs(job_ids) if not job.is_finished]
        for job_id in job_ids:
            if self._has_worker(job_id):
                continue
            with suppress(StorageError), self._blobs.lock(_PREFIX):
                if not self._has_worker(job_id):  # The first check may have run during `create_job`.
                    self.delete_input(job_id)
        return active_jobs

    def cancel_job(self, job_id: str) -> Job:
        job = self.get_job(job_id)
        if not job.is_finished:
            job = self.finish_job(job.mark_failed(JobCancelledError("The job was cancelled.")))
        if job.state != "cancelled":
            raise ConflictError(f"The job has already {job.state}, so it cannot be cancelled.")
        return job

    def finish_job(self, job: Job) -> Job:
        """Persist `job` unless its stored state is terminal, and return the stored job."""
        with self.lock_job(job.id) as stored_job:
            if stored_job.is_finished:
                return stored_job
            self.write_job(job)
        return job

    @contextmanager
    def lock_job(self, job_id: str) -> Iterator[Job]:
        """Yield the stored job, which no other writer can change within the block."""
        with self._blobs.lock(_PREFIX):
            yield self._read_job(job_id)

    def write_progress(self, job: Job) -> bool:
        """Return False if the stored job has finished. It takes no lock, which a killed process could leave held."""
        key = _get_record_key(job.id)
        content = self._blobs.get(key)
        if not content or Job.model_validate_json(content).is_finished:
            return False
        with suppress(ConflictError):  # It has just finished, as the next call reports.
            self._blobs.put(key, job.model_dump_json().encode(), expected=content, durable=False)
        return True

    def write_job(self, job: Job) -> None:
        """Call this inside `lock_job`."""
        if job.is_finished:
            self.delete_input(job.id)
        self._blobs.put(_get_record_key(job.id), job.model_dump_json().encode(), durable=job.is_finished)

    def _read_job(self, job_id: str) -> Job:
        if re.fullmatch(_ID_PATTERN, job_id):
            with suppress(OSError, ValidationError):
                return Job.model_validate_json(self._blobs.get(_get_record_key(job_id)) or b"")
        raise NotFoundError(f"There is no such job: only the last {_MAX_RECORDS} are kept.")

    def _iterate_jobs(self, job_ids: list[str]) -> Iterator[Job]:
        for job_id in job_ids:
            with suppress(NotFoundError):  # It expired after the listing.
                yield self.get_job(job_id)

    def _list_ids(self, suffix: str) -> list[str]:
        return sorted(name.removesuffix(suffix) for name in self._blobs.list(_PREFIX) if name.endswith(suffix))

    def _has_worker(self, job_id: str) -> bool:
        return self._blobs.is_leased(_get_input_key(job_id))


def _get_record_key(job_id: str) -> str:
    return f"{_PREFIX}/{job_id}.json"


def _get_input_key(job_id: str) -> str:
    return f"{_PREFIX}/{job_id}.input"
