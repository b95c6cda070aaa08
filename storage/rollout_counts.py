"""What has happened in a model's rollout. Every worker and replica adds to one blob, which the commands read too."""

from collections import Counter
from contextlib import suppress

from pydantic import BaseModel, NonNegativeInt, ValidationError

from iris_service.core.errors import ConflictError
from iris_service.storage.blobs import BlobStore
from iris_service.storage.state import Rollout, validate_model_name

_PREFIX = "rollouts"


class _StoredCounts(BaseModel, defer_build=True):
    rollout: Rollout
    counts: dict[str, NonNegativeInt]


def read_rollout_counts(blobs: BlobStore, name: str, rollout: Rollout) -> Counter[str]:
    return _parse_counts(blobs.get(_get_key(name)), rollout)


def add_rollout_counts(blobs: BlobStore, name: str, rollout: Rollout, counts: Counter[str]) -> None:
    """Those of any other rollout are replaced."""
    while True:
        content = blobs.get(_get_key(name))
        totals = _StoredCounts(rollout=rollout, counts=_parse_counts(content, rollout) + counts)
        with suppress(ConflictError):
            return blobs.put(_get_key(name), totals.model_dump_json().encode(), expected=content, durable=False)


def delete_rollout_counts(blobs: BlobStore, name: str) -> None:
    blobs.delete(_get_key(name))


def _parse_counts(content: bytes | None, rollout: Rollout) -> Counter[str]:
    try:
        stored = _StoredCounts.model_validate_json(content or b"")
    except ValidationError:  # There is none, or a power failure truncated it.
        return Counter()
    return Counter(stored.counts if stored.rollout == rollout else {})


def _get_key(name: str) -> str:
    return f"{_PREFIX}/{validate_model_name(name)}.json"
