"""Immutable, numbered versions of each model, and a pointer to the live one."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from iris_service.core.errors import (
    ApplicationError,
    ConflictError,
    CorruptArtifactError,
    DiskFullError,
    InvalidInputError,
    NotFoundError,
    StorageError,
)
from iris_service.core.extras import require_extra
from iris_service.models.artifact import deserialize_version, serialize_rows, serialize_version
from iris_service.models.metadata import Decision
from iris_service.models.version import ModelVersion
from iris_service.storage.blobs import BlobStore
from iris_service.storage.directory import DirectoryBlobStore
from iris_service.storage.rollout_counts import delete_rollout_counts
from iris_service.storage.state import MAX_VERSION, MODEL_NAME_PATTERN, ModelState, Rollout, validate_model_name
lazy from iris_service.storage.s3.store import S3BlobStore


class StoredVersion(NamedTuple):
    version: ModelVersion
    archive: bytes  # The `.npz`, as stored.


class Fingerprint(NamedTuple):
    """The result of `read(key)` at one time, for a cache to detect that a blob has changed."""

    read: Callable[[str], object]
    key: str
    value: object  # None if the blob did not exist.

    def is_current(self) -> bool:
        try:
            return self.read(self.key) == self.value
        except OSError:  # An I/O error is no evidence of a change, so predictions continue.
            return True


class ModelRegistry:
    def __init__(self, blobs: BlobStore) -> None:
        self.blobs = blobs

    def list_models(self) -> list[str]:
        names = (name for name in self.blobs.list("models") if re.fullmatch(MODEL_NAME_PATTERN, name))
        return sorted(filter(self._model_exists, names))

    def list_versions(self, name: str) -> list[int]:
        matches = (re.fullmatch(r"([1-9][0-9]*)\.npz", filename) for filename in self.blobs.list(_get_prefix(name)))
        return sorted(int(match[1]) for match in matches if match and int(match[1]) <= MAX_VERSION)

    def read_state(self, name: str) -> ModelState:
        return _parse_state(name, self._read_state_bytes(name))

    def get_live_version(self, name: str, state: ModelState | None = None) -> int:
        """`state` is the model's, if the caller has read it."""
        version_number = (state or self.read_state(name)).live
        if version_number is None:
            self.require_model(name)
            raise ConflictError(f"{name} has no live version: promote one, or ask for a version by number.")
        return version_number

    def require_model(self, name: str) -> None:
        if not self._model_exists(name):
            raise NotFoundError(f"There is no model named {name}: train it first.")

    def require_version(self, name: str, version_number: int) -> None:
        if not (0 < version_number <= MAX_VERSION and self.fingerprint_archive(name, version_number).value):
            raise self._create_missing_version_error(name, version_number)

    def read_archive(self, name: str, version_number: int) -> bytes:
        self.require_version(name, version_number)
        with _translate_read_errors(f"Version {version_number} of {name}"):
            archive = self.blobs.get(_get_archive_key(name, version_number))
        if archive is None:
            raise self._create_missing_version_error(name, version_number)
        return archive

    def read_version(self, name: str, version_number: int | None = None, with_rows: bool = False) -> StoredVersion:
        """Load and validate a version, by default the live one. `with_rows` also reads its file of rows, if any."""
        if version_number is None:
            version_number = self.get_live_version(name)
        archive = self.read_archive(name, version_number)
        with _translate_read_errors(f"The rows of version {version_number} of {name}"):
            rows_archive = self.blobs.get(_get_rows_key(name, version_number)) if with_rows else None
        try:
            version = deserialize_version(archive, rows_archive)
        except ApplicationError as error:
            message = f"Version {version_number} of {name} cannot be loaded, so use another. {error}"
            raise CorruptArtifactError(message) from None
        return StoredVersion(version.replace_metadata(model=name, version=version_number), archive)

    def load_version(self, name: str, version_number: int | None = None, with_rows: bool = False) -> ModelVersion:
        return self.read_version(name, version_number, with_rows).version

    def export_version(self, name: str, version_number: int | None = None, with_rows: bool = False) -> bytes:
        """An `.npz` that holds training rows only if `with_rows`. It is the stored file where that qualifies."""
        version, archive = self.read_version(name, version_number)
        if with_rows == bool(version.rows):  # Format 1 holds its rows in the archive.
            return archive
        return serialize_version(self.load_version(name, version.metadata.version, with_rows), with_rows)

    def fingerprint_state(self, name: str) -> Fingerprint:
        # The content, because a file's timestamps are too coarse to tell two quick promotions apart.
        return Fingerprint(self.blobs.get, _get_state_key(name), self._read_state_bytes(name))

    def fingerprint_archive(self, name: str, version_number: int) -> Fingerprint:
        key = _get_archive_key(name, version_number)
        with _translate_read_errors(f"Version {version_number} of {name}"):
            return Fingerprint(self.blobs.get_etag, key, self.blobs.get_etag(key))

    def add_version(
        self, name: str, version: ModelVersion, decide: Callable[[int | None, int], Decision]
    ) -> ModelVersion:
        """Number and save `version`. `decide(live_number, new_number)` runs under the model's lock."""
        with self.blobs.lock(_get_prefix(name)):
            state_bytes = self._read_state_bytes(name)
            state = _parse_state(name, state_bytes)
            state.last = version_number = self._read_last_number(name) + 1
            decision = decide(state.live, version_number)
            if decision.promoted:
                state.set_live(version_number)
            version = version.replace_metadata(model=name, version=version_number, decision=decision)
            archive = serialize_version(version)
            rows_archive = serialize_rows(version.rows) if version.rows else None
            deserialize_version(archive, rows_archive)  # Never store a version that cannot be loaded.

            self._write_archives(name, version_number, archive, rows_archive)
            try:
                self.blobs.put(_get_state_key(name), _serialize_state(state), expected=state_bytes)
            except ApplicationError, OSError:
                if self.read_state(name).last < version_number:
                    self._delete_archives(name, version_number)
                raise
            self._write_counter(name, version_number)
        return version

    def promote_version(self, name: str, version_number: int) -> None:
        with self._update_state(name) as state:
            self.load_version(name, version_number)
            state.set_live(version_number)

    def roll_back(self, name: str, expected_live: int | None = None) -> int:
        """Make the previous live version live again, and return its number."""
        with self._update_state(name) as state:
            if expected_live not in (None, state.live):
                message = f"The live version of {name} is {state.live}, not {expected_live}, so nothing changed."
                raise ConflictError(message)
            candidates = set(self.list_versions(name)) - {state.live}
            while state.history and state.history[-1] not in candidates:
                state.history.pop()
            if not state.history:
                raise ConflictError(f"{name} has no earlier live version to go back to: promote one by number.")
            state.live = version_number = state.history.pop()
            state.rollout = None
            self.load_version(name, version_number)
        return version_number

    def start_rollout(
        self, name: str, version_number: int, share: float | None, check: Callable[[ModelVersion, ModelVersion], None]
    ) -> None:
        """`check(version, live_version)` runs under the model's lock. Repeating a rollout's setting changes nothing."""
        with self._update_state(name) as state:
            version, live_version = self.load_version(name, version_number), self.load_version(name)
            if version_number == state.live:
                raise ConflictError(f"Version {version_number} of {name} is live already: roll out another.")
            check(version, live_version)
            if not state.rollout or (state.rollout.version, state.rollout.share) != (version_number, share):
                state.rollout = Rollout(version=version_number, share=share, start_time=time.time())

    def stop_rollout(self, name: str) -> None:
        with self._update_state(name) as state:
            state.rollout = None

    def delete_version(self, name: str, version_number: int) -> None:
        self.require_version(name, version_number)  # Locking would create the model's directory.
        with self.blobs.lock(_get_prefix(name)):
            self.require_version(name, version_number)
            state = self.read_state(name)
            if version_number == state.live:
                message = f"Version {version_number} is live: promote another first, or delete the whole model."
                raise ConflictError(message)
            if state.is_in_service(version_number):
                raise ConflictError(f"Version {version_number} is in a rollout: stop that first.")
            last_number = self._read_last_number(name)
            self._delete_archives(name, version_number)
            self._write_counter(name, last_number)

    def delete_model(self, name: str) -> None:
        self.require_model(name)
        with self.blobs.lock(_get_prefix(name)):
            self.require_model(name)
            last_number = self._read_last_number(name)
            try:
                self.blobs.put(_get_state_key(name), _serialize_state(ModelState(last=last_number)))
            except DiskFullError:  # Deleting is how users free space, so it must succeed.
                self.blobs.delete(_get_state_key(name))
            for version_number in [*self.list_versions(name), last_number + 1]:  # A killed writer may have left rows.
                self._delete_archives(name, version_number)
            delete_rollout_counts(self.blobs, name)
            self._write_counter(name, last_number)

    def _write_archives(self, name: str, version_number: int, archive: bytes, rows_archive: bytes | None) -> None:
        """The archive makes the version exist, so it is written last."""
        rows_key = _get_rows_key(name, version_number)
        self.blobs.delete(rows_key)  # A killed writer may have left one.
        if rows_archive:
            self.blobs.put(rows_key, rows_archive, expected=None)
        try:
            self.blobs.put(_get_archive_key(name, version_number), archive, expected=None)
        except StorageError, OSError:
            self._delete_archives(name, version_number)  # A write that timed out may have been applied.
            raise

    def _delete_archives(self, name: str, version_number: int) -> None:
        """The rows go first, so that an interrupted deletion leaves none without a version."""
        self.blobs.delete(_get_rows_key(name, version_number))
        self.blobs.delete(_get_archive_key(name, version_number))

    def _model_exists(self, name: str) -> bool:
        """A model whose archives are all missing still exists, as damaged, while `state.json` names a live version."""
        try:
            return bool(self.list_versions(name) or self.read_state(name).live)
        except CorruptArtifactError:
            return True

    def _create_missing_version_error(self, name: str, version_number: int) -> ApplicationError:
        self.require_model(name)
        if version_number == self.read_state(name).live:
            return CorruptArtifactError(
                f"Version {version_number} of {name} is live, but {version_number}.npz is missing: "
                "restore it, or roll back."
            )
        return NotFoundError(f"{name} has no version {version_number}: list its versions to see which it has.")

    def _read_state_bytes(self, name: str) -> bytes | None:
        with _translate_read_errors(f"The state.json of {name}"):
            return self.blobs.get(_get_state_key(name))

    @contextmanager
    def _update_state(self, name: str) -> Iterator[ModelState]:
        self.require_model(name)
        with self.blobs.lock(_get_prefix(name)):
            state_bytes = self._read_state_bytes(name)
            state = _parse_state(name, state_bytes)
            yield state
            self.blobs.put(_get_state_key(name), _serialize_state(state), expected=state_bytes)

    def _read_last_number(self, name: str) -> int:
        """The highest version number that any of the archives, `state.json` and the counter records."""
        version_numbers = [0, *self.list_versions(name)]
        with suppress(CorruptArtifactError):
            version_numbers.append(self.read_state(name).last)
        with suppress(OSError, ValueError):
            counter = int(self.blobs.get(_get_counter_key(name)) or 0)
            version_numbers.append(counter if counter <= MAX_VERSION else 0)
        return max(version_numbers)

    def _write_counter(self, name: str, last_number: int) -> None:
        """Copy `last_number` outside `models/`, where it survives a restored backup or a lost `state.json`.

        The preceding change is already durable, so a failure here must not be reported as that change's.
        """
        with suppress(StorageError, OSError):
            self.blobs.put(_get_counter_key(name), b"%d" % last_number)


def open_registry(location: str | Path) -> ModelRegistry:
    """Open the registry at the value of `--store`. A directory is created by the first write."""
    if str(location).lower().startswith("s3:"):
        require_extra("s3", "obstore", "A store in S3")
        return ModelRegistry(S3BlobStore(str(location)))
    if match := re.match(r"\w+://", str(location)):
        raise InvalidInputError(f"The store must be a directory or s3://BUCKET/PREFIX, not a {match[0]} URL.")
    return ModelRegistry(DirectoryBlobStore(Path(location).expanduser().absolute()))


def _get_prefix(name: str) -> str:
    return f"models/{validate_model_name(name)}"


def _get_state_key(name: str) -> str:
    return f"{_get_prefix(name)}/state.json"


def _get_archive_key(name: str, version_number: int) -> str:
    return f"{_get_prefix(name)}/{version_number:d}.npz"


def _get_rows_key(name: str, version_number: int) -> str:
    return f"{_get_prefix(name)}/{version_number:d}.rows.npz"


def _get_counter_key(name: str) -> str:
    return f"counters/{validate_model_name(name)}"


def _parse_state(name: str, content: bytes | None) -> ModelState:
    try:
        return ModelState() if content is None else ModelState.model_validate_json(content)
    except ValidationError:
        raise CorruptArtifactError(f"The state.json of {name} is invalid: remove it, then promote a version.") from None


def _serialize_state(state: ModelState) -> bytes:
    return state.model_copy(update={"changed": time.time()}).model_dump_json().encode()


@contextmanager
def _translate_read_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CorruptArtifactError(f"{subject} cannot be read: {error.strerror}.") from None
