"""A typed client for iris-service, on httpx. See docs/client.md."""

from iris_service.client.clients import AsyncClient, Client
from iris_service.client.types import (
    Assignment,
    Batch,
    DriftReport,
    Estimate,
    Evaluation,
    Explanation,
    Job,
    ModelInfo,
    Prediction,
    Preview,
    Rollout,
    ServiceError,
    SkippedRow,
    TrainResult,
)

__all__ = [
    "Assignment",
    "AsyncClient",
    "Batch",
    "Client",
    "DriftReport",
    "Estimate",
    "Evaluation",
    "Explanation",
    "Job",
    "ModelInfo",
    "Prediction",
    "Preview",
    "Rollout",
    "ServiceError",
    "SkippedRow",
    "TrainResult",
]
