"""The server's settings. Each is a flag of `serve`, and an environment variable with the prefix IRIS_."""

import os
import re
from typing import Literal

from pydantic import AliasChoices, Field, SecretStr, field_validator

from iris_service.core.limits import ModelLimits

DEFAULT_MODEL_NAME = "iris"  # Of `/predict`, `/cluster`, `/train` and `--model`.
METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # A directory that several workers share. The server sets it.
SCORING_TOKEN_VARIABLE = "IRIS_SCORING_TOKEN"


class ServerSettings(ModelLimits):
    host: str = Field("127.0.0.1", description="The address to listen on")
    port: int = Field(
        8000,
        ge=0,
        le=65535,
        validation_alias=AliasChoices("iris_port", "port"),
        description="The port, or 0 for any free one",
    )
    workers: int = Field(1, ge=1, le=256, description="Serving processes")
    bootstrap: bool = Field(True, description="Train iris first if the store is empty")
    log_format: Literal["text", "json"] = Field("text", description="How events are logged")
    drain_seconds: int = Field(0, ge=0, description="How long to keep serving after SIGTERM")
    network_store: bool = Field(False, description="Check for a new live version in a thread, as the store may stall")
    drift: bool = Field(True, description="Keep histograms of recent traffic")
    token: SecretStr | None = None  # With no description it gets no flag, which `ps` would show.
    # An empty variable selects a setting's default. This default passes it on, so that validation rejects it.
    scoring_token: SecretStr | None = Field(
        default_factory=lambda: SecretStr("") if SCORING_TOKEN_VARIABLE in os.environ else None
    )

    max_body_bytes: int = Field(64 * 2**20, ge=1, description="A request's body, after decompression")
    max_rows: int = Field(1_000_000, ge=1, description="Rows in a request")
    max_probabilities: int = Field(20_000_000, ge=1, description="Rows times classes in a request")
    max_reply_bytes: int = Field(2**30, ge=1, description="A scoring response")
    max_explanation_cost: int = Field(
        2 * 10**9, ge=1, description="With explain: a request's rows times evaluations times the network's units"
    )
    max_large_requests: int = Field(4, ge=1, description="A worker's memory for transfers, in units of max_body_bytes")
    max_spool_bytes: int = Field(4 * 2**30, ge=0, description="A worker's temporary files for further transfers")
    max_client_seconds: int = Field(75, ge=1, description="How long a client may make no progress")
    max_waiting_jobs: int = Field(16, ge=0, description="Jobs in the queue")
    max_job_seconds: float = Field(900, gt=0, description="How long a job may run")
    max_model_cache_mib: int | None = Field(
        None, ge=1, description="A worker's loaded versions; by default 1024, or less in a container"
    )
    max_memory_mib: int | None = Field(
        None,
        ge=256,
        description="For a job or a large body; by default 4096, or less in a container",
    )

    @field_validator("scoring_token")
    @classmethod
    def _check_scoring_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        if not (text := token.get_secret_value().strip()):  # A secret that was read from a file ends in a newline.
            raise ValueError("is blank: give it a value, or unset it to leave scoring open")
        if not re.fullmatch("[!-~]+", text):
            raise ValueError("must be printable ASCII with no spaces, as clients encode other characters differently")
        return SecretStr(text)
