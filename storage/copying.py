"""Copying a whole store into another."""

from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from iris_service.core.errors import ConflictError, NotFoundError, ReadOnlyError
from iris_service.core.threads import map_in_threads
from iris_service.storage.blobs import BlobStore
from iris_service.storage.registry import ModelRegistry

_THREAD_COUNT = 8


class CopyResult(NamedTuple):
    models: list[str]
    copied_files: int
    existing_files: int  # The destination had these already, with the same content.


def copy_store(source: ModelRegistry, destination: BlobStore) -> CopyResult:
    """Copy all but the token and unfinished jobs' uploads. It replaces nothing, so it is safe to repeat."""
    blobs = source.blobs
    if not (model_names := source.list_models()):
        raise NotFoundError(f"The store {blobs.location} has no model to copy: check --store.")
    with ExitStack() as stack:
        prefixes = [f"models/{name}" for name in sorted(blobs.list("models")) if "." not in name]
        with suppress(ReadOnlyError):  # Then nothing can change it either.
            for prefix in prefixes:
                stack.enter_context(blobs.lock(prefix))
        keys = [f"{prefix}/{name}" for prefix in ("counters", *prefixes, "rollouts") for name in blobs.list(prefix)]
        keys += [f"jobs/{name}" for name in blobs.list("jobs") if name.endswith(".json")]

        is_present = map_in_threads(partial(_compare_blobs, blobs, destination), keys, _THREAD_COUNT)
        missing_keys = [key for key, has_copy in zip(keys, is_present, strict=True) if not has_copy]
        for _, phase_keys in groupby(sorted(missing_keys, key=_get_copy_phase), _get_copy_phase):
            list(map_in_threads(partial(_copy_blob, blobs, destination), phase_keys, _THREAD_COUNT))
    return CopyResult(model_names, len(missing_keys), len(keys) - len(missing_keys))


def _compare_blobs(source: BlobStore, destination: BlobStore, key: str) -> bool:
    """Whether `destination` has the blob. Raise `ConflictError` if it has another under that key."""
    content = destination.get(key)
    if content is not None and content != source.get(key):
        raise ConflictError(f"{destination.location} has a different {key}, so nothing was copied: use an empty store.")
    return content is not None


def _copy_blob(source: BlobStore, destination: BlobStore, key: str) -> None:
    if (content := source.get(key)) is not None:  # A job's record can expire.
        destination.put(key, content, expected=None)


def _get_copy_phase(key: str) -> int:
    """A server that follows the destination must find a version's rows with it, and a live version's archive."""
    if key.endswith("/state.json"):
        return 2
    return 1 if key.endswith(".npz") and not key.endswith(".rows.npz") else 0
