import asyncio
from types import SimpleNamespace

import psutil

from iris_service.service.scoring.process import ScoringSubprocess, Task, TaskContext
from iris_service.service.settings import ServerSettings
from tests.support.processes import interrupt_system_call


def test_interrupted_write_of_a_response_is_completed(monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    content, chunks, other_processes = bytes(range(251)) * 30_000, [], set(psutil.Process().children())

    async def write_chunk(chunk):
        if not chunks:  # The subprocess is blocked, because the pipe cannot hold the rest.
            [process] = set(psutil.Process().children()) - other_processes
            interrupt_system_call(process)
        chunks.append(chunk)

    async def run_task():
        subprocess = ScoringSubprocess(ServerSettings(), memory_mib=1024)
        task = Task(f"{TaskContext.__module__}:TaskContext.write_output", [content])
        try:
            await asyncio.wait_for(subprocess.run_task(task, output=SimpleNamespace(write=write_chunk)), 60)
        finally:
            await subprocess.close()

    asyncio.run(run_task())
    assert b"".join(chunks) == content
