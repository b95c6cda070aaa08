"""Starting and limiting the subprocesses that do a worker's heavy work. It is also their `__main__`."""

import asyncio
import gc
import os
import pkgutil
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from iris_service.core.threads import get_thread_count
from iris_service.service import ipc
from iris_service.service.monitoring.logs import configure_logging
from iris_service.service.settings import SCORING_TOKEN_VARIABLE, ServerSettings

# RLIMIT_DATA also counts the 250 MiB that BLAS, Polars and thread stacks reserve and never touch.
# A lower limit would stop even small work, so limits below this apply to resident memory instead.
_MIN_DATA_LIMIT_MIB = 512
_POLL_SECONDS = 0.01
_PIPE_BUFFER_BYTES = 2**18


async def start_subprocess(
    entry_point: str, settings: ServerSettings, memory_mib: int, is_background: bool = False
) -> Process:
    """Run `entry_point(settings, memory_mib)`, which is named as `module:function`, with pipes for `ipc`.

    A process that `is_background` runs only while a core is otherwise idle, on Linux.
    """
    environment = {"POLARS_MAX_THREADS": str(get_thread_count()), **create_environment()}
    environment.pop("PYTHONUNBUFFERED", None)  # An unbuffered write can be partial, which would truncate a frame.
    # -P keeps the working directory, and any models.py in it, off the import path.
    command = sys.executable, "-P", "-m", __name__, entry_point
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, env=environment, limit=_PIPE_BUFFER_BYTES
    )
    if is_background:  # Before the first message, after which the subprocess reads its own policy.
        _set_idle_priority(process)
    assert process.stdin
    ipc.send_message(process.stdin, (settings.model_copy(update={"token": None, "scoring_token": None}), memory_mib))
    if memory_mib < _MIN_DATA_LIMIT_MIB:
        _enforce_resident_limit(process, memory_mib)
    return process


def create_environment() -> dict[str, str]:
    """This process's environment without the tokens."""
    return {name: value for name, value in os.environ.items() if name not in ("IRIS_TOKEN", SCORING_TOKEN_VARIABLE)}


async def stop_subprocess(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()


def describe_memory_limit(memory_mib: int) -> str:
    return f"The work ran out of memory (max_memory_mib is {memory_mib:,}): use a smaller table, or raise it."


def tune_garbage_collector() -> None:
    """For a process that has imported its modules, and will allocate and free many rows."""
    gc.freeze()  # Otherwise each full collection traverses every module, and stalls requests.
    gc.set_threshold(5000)
    bytes(16 * 2**20)  # glibc retains twice the largest block freed so far, so batches then reuse their pages.


def _set_idle_priority(process: Process) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # It has exited, or a sandboxed kernel lacks the policy.
            os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))


def _enforce_resident_limit(process: Process, memory_mib: int) -> None:
    """Poll the process's private resident memory, and abort it above `memory_mib`, as a failed allocation would."""
    if process.returncode is not None:
        return
    with suppress(OSError):  # It has exited, or this is not Linux.
        _, resident_pages, shared_pages, *_ = map(int, Path(f"/proc/{process.pid}/statm").read_bytes().split())
        if (resident_pages - shared_pages) * resource.getpagesize() > memory_mib * 2**20:
            process.send_signal(signal.SIGABRT)
        asyncio.get_running_loop().call_later(_POLL_SECONDS, _enforce_resident_limit, process, memory_mib)


def _configure_subprocess(memory_mib: int) -> None:
    """Set the subprocess's priority, CPU affinity and `RLIMIT_DATA`."""
    os.nice(10)
    # Even at low priority it would occupy a core for milliseconds, so it leaves one free. A SCHED_IDLE process is
    # preempted at once, and needs that core while the other subprocesses occupy the rest.
    if sys.platform == "linux" and os.sched_getscheduler(0) != os.SCHED_IDLE:
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[1:] or cores)
    max_bytes = max(memory_mib, _MIN_DATA_LIMIT_MIB) * 2**20
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # The system's own limit is lower, or it has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Signals to the process group are for the worker, which lets this work finish first.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)


def _run_entry_point(name: str) -> None:
    try:
        settings, memory_mib = ipc.read_message(sys.stdin.buffer)
    except EOFError:  # The worker has died.
        return
    _configure_subprocess(memory_mib)
    configure_logging(settings.log_format)
    entry_point: Callable[[ServerSettings, int], None] = pkgutil.resolve_name(name)
    tune_garbage_collector()
    entry_point(settings, memory_mib)


if __name__ == "__main__":
    _run_entry_point(sys.argv[1])
