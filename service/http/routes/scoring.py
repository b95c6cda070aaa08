"""`/predict`, `/cluster` and the Open Inference Protocol's `infer`.

These endpoints take only path parameters and have no side effects, so `FastPathMiddleware` can cache their results.
"""

from typing import Any

from fastapi import Response

from iris_service.service.codecs.tensor_schemas import InferRequest, InferResponse
from iris_service.service.http.dependencies import ModelNamePath, VersionNumberPath, create_scoring_router
from iris_service.service.http.openapi import BINARY_SCHEMA, FILE_UPLOAD, Content, Operation
from iris_service.service.http.schemas import (
    Cell,
    ClusterResponse,
    DataFrameRecords,
    DataFrameSplit,
    Flower,
    FlowerInstances,
    Instances,
    PredictResponse,
    RegressResponse,
    Row,
    SplitTable,
)
from iris_service.service.http.scoring import ScoringResponse
from iris_service.service.options import ClusterOptions, PredictOptions, ScoringOptions, TensorOptions
from iris_service.service.settings import DEFAULT_MODEL_NAME
from iris_service.tables.options import PARQUET_MEDIA_TYPE

router = create_scoring_router()

_FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
_JSON_EXAMPLES = {"One row": _FLOWER, "A batch": {"instances": [_FLOWER, [6.7, 3.0, 5.2, 2.3]]}}
_CSV_EXAMPLES = {"Two rows": ",".join(_FLOWER) + "\n5.1,3.5,1.4,0.2\n6.7,3.0,5.2,2.3\n"}
_TENSOR = {"name": "features", "shape": [1, 4], "datatype": "FP64", "data": list(_FLOWER.values())}
_FLOWER_ROWS = Flower | list[Flower | list[float]] | FlowerInstances
_ANY_ROWS = dict[str, Cell] | list[Row] | Instances | SplitTable | DataFrameSplit | DataFrameRecords
_HEADERS = {
    "X-Routing-Key": "Requests with the same key get the same side of a canary",
    "X-Monitor": "With false, the request is left out of drift, the versions' metrics and any rollout",
}
_TABLE_RESPONSE_HEADERS = {
    "Row-Counts": "With CSV or Parquet, as in `scored=98, failed=2, unusual=1`",
    "Left-Out-Rows": "The numbers of a file's totals and notes, which get no result",
}
_TENSOR_OPERATION = Operation(
    headers=_HEADERS,
    request={"application/json": Content(InferRequest, {"One row": {"inputs": [_TENSOR]}})},
    response={"application/json": Content(InferResponse), "application/octet-stream": Content(BINARY_SCHEMA)},
)


def _describe_operation(rows_type: Any, options_type: type[ScoringOptions], response_type: Any) -> Operation:
    return Operation(
        request={
            "application/json": Content(rows_type, _JSON_EXAMPLES),
            "text/csv": Content(str, _CSV_EXAMPLES),
            PARQUET_MEDIA_TYPE: Content(BINARY_SCHEMA),
            "multipart/form-data": FILE_UPLOAD,
        },
        query=options_type,
        response_headers=_TABLE_RESPONSE_HEADERS,
        headers=_HEADERS,
        response={
            "application/json": Content(response_type),
            "text/csv": Content(BINARY_SCHEMA),
            PARQUET_MEDIA_TYPE: Content(BINARY_SCHEMA),
        },
    )


@router.post("/predict", tags=["iris"])
@_describe_operation(_FLOWER_ROWS, PredictOptions, PredictResponse)
def predict_iris() -> Response:
    """The species of one flower, of a batch, or of each row of a table."""
    return ScoringResponse(DEFAULT_MODEL_NAME, PredictOptions)


@router.post("/cluster", tags=["iris"])
@_describe_operation(_FLOWER_ROWS, ClusterOptions, ClusterResponse)
def cluster_iris() -> Response:
    """The nearest k-means cluster of one flower, of a batch, or of each row of a table."""
    return ScoringResponse(DEFAULT_MODEL_NAME, ClusterOptions)


@router.post("/models/{name}/predict", name="predict", tags=["models"])
@_describe_operation(_ANY_ROWS, PredictOptions, PredictResponse | RegressResponse)
def predict_rows(name: ModelNamePath) -> Response:
    """Like /predict, for any model. `GET /models/{name}` gives its input schema and an example row."""
    return ScoringResponse(name, PredictOptions)


@router.post("/models/{name}/cluster", name="cluster", tags=["models"])
@_describe_operation(_ANY_ROWS, ClusterOptions, ClusterResponse)
def cluster_rows(name: ModelNamePath) -> Response:
    """Like /cluster, for any model."""
    return ScoringResponse(name, ClusterOptions)


@router.post("/v2/models/{name}/infer", name="infer", tags=["v2"])
@_TENSOR_OPERATION
def infer_live(name: ModelNamePath) -> Response:
    """Takes one tensor for each feature or, if all are numbers, one of shape [n, features], as JSON or binary."""
    return ScoringResponse(name, TensorOptions)


@router.post("/v2/models/{name}/versions/{number}/infer", tags=["v2"])
@_TENSOR_OPERATION
def infer_version(name: ModelNamePath, version_number: VersionNumberPath) -> Response:
    """The same, on one version."""
    return ScoringResponse(name, TensorOptions, version_number)
