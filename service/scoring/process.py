"""A subprocess for files and large bodies, which would hold the worker's interpreter lock for seconds.

The worker sends a `_TaskMessage` and then the body's bytes. The subprocess streams the response's content as frames,
ends it with an empty frame, and sends the task's result or an `ApplicationError`.
"""

import asyncio
import logging
import pkgutil
import signal
import sys
from asyncio.subprocess import Process
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from iris_service.core.errors import ApplicationError, ProcessInterruptedError, TooLargeError
from iris_service.models.artifact import deserialize_version
from iris_service.service import ipc, subprocesses
from iris_service.service.buffers import Buffer, BufferBudget
from iris_service.service.loaded_model import LoadedModel, VersionKey
from iris_service.service.monitoring.logs import log_event, log_internal_error
from iris_service.service.settings import ServerSettings

_IDLE_TIMEOUT_SECONDS = 60
_NO_CONTENT = Buffer(BufferBudget(0, 0))


class Task(NamedTuple):
    """A call of `function(context, *arguments)` in the subprocess.

    The function is named as `module:function`, so that the worker need not import its libraries.
    """

    function: str
    arguments: Sequence[object]
    model: LoadedModel | None = None


class TaskContext(NamedTuple):
    model: LoadedModel | None
    body: bytes
    settings: ServerSettings

    def write_output(self, chunk: bytes) -> None:
        if chunk:
            ipc.send_frame(sys.stdout.buffer, chunk)


class _TaskMessage(NamedTuple):
    function: str
    arguments: Sequence[object]
    key: VersionKey | None  # This and `archive` are None unless the task needs a version that is not loaded.
    archive: bytes | None
    body_size: int


class ScoringSubprocess:
    """The worker's end. The process starts on first use, and exits after `_IDLE_TIMEOUT_SECONDS`."""

    def __init__(self, settings: ServerSettings, memory_mib: int, is_background: bool = False) -> None:
        self._is_background = is_background
        self._settings = settings
        self._memory_mib = memory_mib
        self._lock = asyncio.Lock()
        self._process: Process | None = None
        self._loaded_key: VersionKey | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run_task(self, task: Task, body: Buffer = _NO_CONTENT, output: Buffer = _NO_CONTENT) -> Any:
        """Return the task's result. `body` is cleared, and `output` gets what the task writes."""
        async with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            process = await self._ensure_process()
            try:
                await self._send_task(process, task, body)
                result = await self._receive_result(process, output)
            except OSError, EOFError, RuntimeError:
                with suppress(TimeoutError):  # Its pipes close just before its exit status is known.
                    await asyncio.wait_for(process.wait(), 1)
                await self.close()
                raise self._create_exit_error(process.returncode) from None
            except BaseException:  # The pipes are in the middle of a message.
                await self.close()
                raise
            finally:
                self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_TIMEOUT_SECONDS, self._release_process)
        if isinstance(result, ApplicationError):
            raise result
        return result

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            await subprocesses.stop_subprocess(process)

    async def _ensure_process(self) -> Process:
        if not self._process or self._process.returncode is not None:
            entry_point = f"{__name__}:{serve_tasks.__name__}"
            self._process = await subprocesses.start_subprocess(
                entry_point, self._settings, self._memory_mib, self._is_background
            )
            self._loaded_key = None
        return self._process

    def _release_process(self) -> None:
        """Closing its standard input makes the process exit."""
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()

    def _create_exit_error(self, status: int | None) -> ApplicationError:
        log_event("scoring_process_died", logging.WARNING, status=status)
        if status == -signal.SIGABRT:  # Native code aborts when an allocation exceeds RLIMIT_DATA.
            return TooLargeError(subprocesses.describe_memory_limit(self._memory_mib))
        return ProcessInterruptedError(f"The scoring process died with status {status}: send the request again.")

    async def _send_task(self, process: Process, task: Task, body: Buffer) -> None:
        assert process.stdin
        key = archive = None
        if task.model and task.model.key != self._loaded_key:
            key, archive = task.model.key, task.model.archive
            self._loaded_key = key
        ipc.send_message(process.stdin, _TaskMessage(task.function, task.arguments, key, archive, body.size))
        async for chunk in body:
            process.stdin.write(chunk)
            await process.stdin.drain()
        body.clear()

    async def _receive_result(self, process: Process, output: Buffer) -> Any:
        assert process.stdout
        async for chunk in ipc.receive_stream(process.stdout):
            await output.write(chunk)
        return await ipc.receive_message(process.stdout)


def serve_tasks(settings: ServerSettings, memory_mib: int) -> None:
    """The subprocess's entry point."""
    stdin, stdout = sys.stdin.buffer, sys.stdout.buffer
    model = None
    with suppress(EOFError, BrokenPipeError):  # The worker has closed the pipes.
        while True:
            message: _TaskMessage = ipc.read_message(stdin)
            if message.key and message.archive:
                model = _load_model(message.key, message.archive)
            result = _execute_task(message, TaskContext(model, stdin.read(message.body_size), settings), memory_mib)
            ipc.send_frame(stdout, b"")
            ipc.send_message(stdout, result)
            stdout.flush()


def _load_model(key: VersionKey, archive: bytes) -> LoadedModel:
    version = deserialize_version(archive).replace_metadata(model=key.model_name, version=key.version_number)
    return LoadedModel(version, archive)


def _execute_task(message: _TaskMessage, context: TaskContext, memory_mib: int) -> object:
    try:
        return pkgutil.resolve_name(message.function)(context, *message.arguments)
    except ApplicationError as error:
        return error.with_traceback(None)  # The traceback would keep the request's data alive.
    except MemoryError:
        return TooLargeError(subprocesses.describe_memory_limit(memory_mib))
    except BrokenPipeError:
        raise
    except Exception as error:
        return log_internal_error(error)
