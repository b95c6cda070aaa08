"""Dividing a container's memory between a server's processes.

The default limits must fit together, because an out-of-memory kill under cgroup v2 ends the whole container.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from iris_service.service.settings import ServerSettings

_DEFAULT_SUBPROCESS_MIB = 4096
_MIN_SUBPROCESS_MIB = 96  # Enough to train iris, or to score a small file.
_WORKER_MIB = 96  # The interpreter and its libraries.
_DEFAULT_MODEL_CACHE_MIB = 1024
_MAX_SMALL_SCORING_MIB = 512
_AUXILIARY_MIB = 192  # For explanations, and for shadows.
_MIB = 2**20


@dataclass(frozen=True)
class MemoryLimits:
    """Each worker has buffers, a model cache and up to four scoring subprocesses. A store runs one job at a time."""

    workers: int
    buffer_bytes: int
    model_cache_mib: int
    small_scoring_mib: int
    subprocess_mib: int  # For a job, and for scoring a large body.
    explanation_mib: int  # This and the next are 0 where the work shares the subprocess for large bodies.
    shadow_mib: int

    @property
    def total_mib(self) -> int:
        worker_mib = _WORKER_MIB + self.buffer_bytes // _MIB + self.model_cache_mib
        scoring_mib = self.small_scoring_mib + self.subprocess_mib + self.explanation_mib + self.shadow_mib
        return self.workers * (worker_mib + scoring_mib) + self.subprocess_mib


def compute_memory_limits(settings: ServerSettings, container_mib: int | None) -> MemoryLimits:
    workers, buffer_bytes = settings.workers, settings.max_large_requests * settings.max_body_bytes
    cache_mib = _DEFAULT_MODEL_CACHE_MIB
    if container_mib:
        buffer_bytes = min(buffer_bytes, container_mib * _MIB // 16 // workers)
        cache_mib = min(cache_mib, max(1, container_mib // 16 // workers))
    cache_mib = settings.max_model_cache_mib or cache_mib
    if settings.max_memory_mib or not container_mib:
        subprocess_mib = settings.max_memory_mib or _DEFAULT_SUBPROCESS_MIB
        return MemoryLimits(workers, buffer_bytes, cache_mib, *[subprocess_mib] * 4)
    available_mib = container_mib - MemoryLimits(workers, buffer_bytes, cache_mib, 0, 0, 0, 0).total_mib
    explanation_mib = _AUXILIARY_MIB if available_mib >= (3 * workers + 1) * _AUXILIARY_MIB else 0
    shadow_mib = _AUXILIARY_MIB if available_mib >= (4 * workers + 1) * _AUXILIARY_MIB else 0
    available_mib -= workers * (explanation_mib + shadow_mib)
    small_scoring_mib = min(max(available_mib // (2 * workers + 1), _MIN_SUBPROCESS_MIB), _MAX_SMALL_SCORING_MIB)
    subprocess_mib = (available_mib - workers * small_scoring_mib) // (workers + 1)
    subprocess_mib = min(max(subprocess_mib, _MIN_SUBPROCESS_MIB), _DEFAULT_SUBPROCESS_MIB)
    return MemoryLimits(
        workers, buffer_bytes, cache_mib, small_scoring_mib, subprocess_mib, explanation_mib, shadow_mib
    )


def read_container_mib(root: Path = Path("/")) -> int | None:
    """The lowest memory limit of this process's cgroup and its ancestors, under cgroup v1 or v2."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, cgroup = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            filename = "memory.limit_in_bytes" if controllers else "memory.max"
            relative_path = Path(cgroup).relative_to("/")
            for directory in relative_path, *relative_path.parents:
                with suppress(OSError, ValueError):  # v2 writes "max" for no limit.
                    limits.append(int((root / "sys/fs/cgroup" / controllers / directory / filename).read_text()))
    return min((limit // _MIB for limit in limits if limit < 2**62), default=None)  # v1 writes about 2**63.
