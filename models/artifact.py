"""A version as one `.npz`. docs/format.md describes the arrays."""

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ValidationError

from iris_service.core.errors import (
    ApplicationError,
    InvalidInputError,
    TooLargeError,
    UnreadableInputError,
    quote_text,
)
from iris_service.core.schema import Schema
from iris_service.models.array_group import require
from iris_service.models.conformal import Calibration
from iris_service.models.drift.binning import fit_drift_reference
from iris_service.models.drift.histograms import DriftReference
from iris_service.models.estimator_types import ESTIMATOR_TYPES
from iris_service.models.explanations import Background
from iris_service.models.inputs import InputEncoder
from iris_service.models.metadata import VersionMetadata
from iris_service.models.scaler import Scaler
from iris_service.models.training_rows import (
    ClassifiedRows,
    EarlyCentroids,
    HeldOutRows,
    RegressedRows,
    RowSample,
    TrainingRows,
    validate_rows,
)
from iris_service.models.upgrade import upgrade_format_1
from iris_service.models.validation import validate_version
from iris_service.models.version import ModelVersion

FORMAT = 2
_MAX_UNPACKED_MIB = 256
_MAX_JSON_MIB = 16
_MAX_ARRAYS = 1000
_ONNX_HEADER = re.compile(rb"\x08[\x01-\x7f][\x12\x3a]")  # Protobuf: `ir_version`, then `producer_name` or `graph`.


def serialize_version(version: ModelVersion, with_rows: bool = False) -> bytes:
    arrays = {
        "format": np.array(FORMAT),
        "schema": _encode_json(version.schema),
        "record": _encode_json(version.metadata),
        "estimators": np.array(list(version.estimators)),
    }
    for prefix, group in version.array_groups.items():
        arrays |= group.to_arrays(prefix)
    return _pack_arrays(arrays | _list_row_arrays(version.rows) if with_rows and version.rows else arrays)


def serialize_rows(rows: TrainingRows) -> bytes:
    """The store's second file."""
    return _pack_arrays(_list_row_arrays(rows))


def deserialize_version(archive: bytes, rows_archive: bytes | None = None) -> ModelVersion:
    """Load an untrusted `.npz` of any released format, and reject it unless it is complete and consistent.

    The version has rows if they are in `archive` or in `rows_archive`.
    """
    arrays = (_unpack_arrays(rows_archive) if rows_archive else {}) | _unpack_arrays(archive)
    try:
        format_number = arrays["format"].item()
        if format_number not in (1, FORMAT):
            raise InvalidInputError(
                f"The file has format {format_number!r:.20}, and this release reads formats 1 to {FORMAT}: "
                "upgrade iris-service."
            )
        metadata = _decode_json(VersionMetadata, arrays, "record")
        version = _build_version(metadata, upgrade_format_1(arrays, metadata) if format_number == 1 else arrays)
    except KeyError as error:
        raise InvalidInputError(f"The file is not a complete version: it has no array {error}.") from None
    except ValueError as error:
        cause = _describe_validation_error("schema", error) if isinstance(error, ValidationError) else error
        raise InvalidInputError(f"The file is not a valid version: {cause}.") from None
    return version


def _build_version(metadata: VersionMetadata, arrays: Mapping[str, np.ndarray]) -> ModelVersion:
    schema = _decode_json(Schema, arrays, "schema")
    encoder = InputEncoder(schema)
    sizes = {
        "features": len(schema.features),
        "numbers": len(encoder.number_indices),
        "inputs": encoder.input_count,
        "classes": len(schema.classes),
    }
    scaler = Scaler.from_arrays(arrays, "scaler", dict(sizes))

    names = arrays["estimators"]
    is_list = names.dtype.kind == "U" and names.ndim == 1 and len(names) <= _MAX_ARRAYS
    require(is_list, f"estimators is not a list of at most {_MAX_ARRAYS} strings")
    estimators = {}
    for name in dict.fromkeys(names.tolist()):
        estimator_type = ESTIMATOR_TYPES.get(name.partition(".")[0])
        if estimator_type is None or not name.isprintable():
            raise ValueError(f"this release has no estimator of the type {quote_text(name)}")
        estimators[name] = estimator_type.from_arrays(arrays, name, dict(sizes), schema=schema, scaler=scaler)
    calibration = Calibration.from_arrays(arrays, "conformal", dict(sizes)) if "conformal.ranks" in arrays else None
    background = Background.from_arrays(arrays, "background", dict(sizes)) if "background.rows" in arrays else None
    drift = DriftReference.from_arrays(arrays, "drift", dict(sizes)) if "drift.edges" in arrays else None
    version = ModelVersion(metadata, schema, scaler, estimators, calibration, background, drift)
    validate_version(version)
    if "sample.rows" not in arrays:
        return version
    rows = _build_rows(version, arrays, sizes)
    if not drift:  # Format 1 has no histograms, but its sample is uniform.
        drift = fit_drift_reference(version.main_estimator, rows.sample.rows, np.arange(len(rows.sample.rows)))
    return replace(version, drift=drift, rows=rows)


def _build_rows(version: ModelVersion, arrays: Mapping[str, np.ndarray], sizes: dict[str, int]) -> TrainingRows:
    sample = RowSample.from_arrays(arrays, "sample", dict(sizes))
    validate_rows("sample.rows", sample.rows, version.schema)
    held_out: HeldOutRows | None = None
    if version.network:
        held_out_type = ClassifiedRows if version.schema.classes else RegressedRows
        held_out = held_out_type.from_arrays(arrays, "network", dict(sizes))
        validate_rows("network.test.rows", held_out.test.rows, version.schema)
    early_centroids = {
        k: EarlyCentroids.from_arrays(arrays, f"kmeans.{k}", sizes | {"k": k}) for k in version.metadata.metrics.kmeans
    }
    return TrainingRows(sample, held_out, early_centroids)


def _list_row_arrays(rows: TrainingRows) -> dict[str, np.ndarray]:
    arrays = rows.sample.to_arrays("sample") | (rows.held_out.to_arrays("network") if rows.held_out else {})
    for k, centroids in rows.early_centroids.items():
        arrays |= centroids.to_arrays(f"kmeans.{k}")
    return arrays


def _pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _encode_json(model: BaseModel) -> np.ndarray:
    return np.frombuffer(model.model_dump_json().encode(), dtype=np.uint8)


def _decode_json[Model: BaseModel](model_type: type[Model], arrays: Mapping[str, np.ndarray], key: str) -> Model:
    require(arrays[key].nbytes <= _MAX_JSON_MIB * 2**20, f"{key} is larger than {_MAX_JSON_MIB} MiB")
    try:
        return model_type.model_validate_json(arrays[key].tobytes())
    except ValidationError as error:
        raise ValueError(_describe_validation_error(key, error)) from None


def _describe_validation_error(key: str, error: ValidationError) -> str:
    first_error = error.errors()[0]
    path = ".".join(map(str, [key, *first_error["loc"]]))
    return f"{path:.100}: {first_error['msg']}"


def _unpack_arrays(archive: bytes) -> dict[str, np.ndarray]:
    if _ONNX_HEADER.match(archive):
        raise UnreadableInputError("The file is an ONNX model, which cannot be imported: export the version as npz.")
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as zip_file:
            members = zip_file.infolist()
            unpacked_bytes = sum(member.file_size for member in members)
            if len(members) > _MAX_ARRAYS or unpacked_bytes > _MAX_UNPACKED_MIB * 2**20:
                raise TooLargeError(
                    f"The file unpacks to more than the limit of {_MAX_UNPACKED_MIB} MiB or {_MAX_ARRAYS} arrays."
                )
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise zipfile.BadZipFile  # zipfile decompresses the other methods with no bound on memory.
            return {
                member.filename.removesuffix(".npy"): np.lib.format.read_array(zip_file.open(member))
                for member in members
            }
    except ApplicationError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy raise many unrelated exception types.
        raise UnreadableInputError("The file is damaged, or is not an .npz of plain arrays.") from error
