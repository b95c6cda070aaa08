"""A rollout's setting and figures, for the routes and the command."""

from datetime import UTC, datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from iris_service.storage.registry import ModelRegistry
from iris_service.storage.rollout_counts import read_rollout_counts
from iris_service.storage.state import Share, VersionNumber


class RolloutSetting(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    version: VersionNumber
    share: Share | None = Field(None, description="For a canary: the fraction of requests that it answers")
    shadow: bool = Field(False, description="Score a copy of each request, and discard the result")

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.shadow == bool(self.share):
            raise ValueError("give either share, as in 0.1, or shadow")
        return self


class RolloutStatus(BaseModel, defer_build=True):
    """The counts cover every worker and replica, from `started`."""

    model: str
    live: int | None
    version: int | None = Field(None, description="Null if there is no rollout")
    share: float | None = None
    shadow: bool = False
    started: str | None = None
    requests: dict[str, int] = Field({}, description="By version: how many it answered or, as a shadow, tried to score")
    errors: dict[str, int] = Field({}, description="By version: how many of those failed")
    dropped: int = Field(0, description="Requests that the shadow's queue had no capacity for")
    compared_rows: int = Field(0, description="Rows that the shadow was compared on")
    agreement: float | None = Field(None, description="The fraction of those on which it agrees with the live version")


def describe_rollout(registry: ModelRegistry, name: str) -> RolloutStatus:
    registry.require_model(name)
    state = registry.read_state(name)
    if not (rollout := state.rollout):
        return RolloutStatus(model=name, live=state.live)
    counts = read_rollout_counts(registry.blobs, name, rollout)
    version_numbers = [str(number) for number in (state.live, rollout.version) if number]
    return RolloutStatus(
        model=name,
        live=state.live,
        version=rollout.version,
        share=rollout.share,
        shadow=not rollout.share,
        started=datetime.fromtimestamp(rollout.start_time, UTC).isoformat(timespec="seconds"),
        requests={number: counts[f"requests.{number}"] for number in version_numbers},
        errors={number: counts[f"errors.{number}"] for number in version_numbers},
        dropped=counts["dropped"],
        compared_rows=counts["compared_rows"],
        agreement=counts["agreed_rows"] / counts["compared_rows"] if counts["compared_rows"] else None,
    )
