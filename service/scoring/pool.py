"""A worker's scoring subprocesses."""

from iris_service.service.memory import MemoryLimits
from iris_service.service.scoring.process import ScoringSubprocess
from iris_service.service.settings import ServerSettings
from iris_service.tables.options import GZIP_SIGNATURE, PARQUET_SIGNATURE, ZIP_SIGNATURE

_MAX_SMALL_BYTES = 2**20
_MAX_MULTIPART_HEADER_BYTES = 2000


class SubprocessPool:
    """A small file never queues behind a large one. Explanations and shadows are apart too, if memory allows."""

    def __init__(self, settings: ServerSettings, limits: MemoryLimits) -> None:
        self.small = ScoringSubprocess(settings, limits.small_scoring_mib)
        self.large = self.explanation = self.shadow = ScoringSubprocess(settings, limits.subprocess_mib)
        if limits.explanation_mib:
            self.explanation = ScoringSubprocess(settings, limits.explanation_mib)
        if limits.shadow_mib:
            self.shadow = ScoringSubprocess(settings, limits.shadow_mib, is_background=True)

    def select_subprocess(self, cost: int, body_prefix: bytes) -> ScoringSubprocess:
        """`cost` is the body's size, times the model's cost per byte."""
        head = body_prefix[:_MAX_MULTIPART_HEADER_BYTES]
        may_be_compressed = any(signature in head for signature in (ZIP_SIGNATURE, GZIP_SIGNATURE, PARQUET_SIGNATURE))
        return self.small if cost <= _MAX_SMALL_BYTES and not may_be_compressed else self.large

    async def close(self) -> None:
        for subprocess in self.small, self.large, self.explanation, self.shadow:
            await subprocess.close()
