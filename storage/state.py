"""Model names, version numbers, and the `state.json` that says which versions get requests."""

import re
from typing import Annotated

from pydantic import BaseModel, Field

from iris_service.core.errors import InvalidInputError

MODEL_NAME_PATTERN = "[a-z0-9][a-z0-9_-]{0,62}"
MAX_VERSION = 10**9
_MAX_HISTORY = 1000

VersionNumber = Annotated[int, Field(ge=1, le=MAX_VERSION, strict=True)]
Share = Annotated[float, Field(gt=0, le=1)]


class Rollout(BaseModel, frozen=True):
    """A version that gets a `share` of the live version's requests or, without one, a copy of each as a shadow."""

    version: VersionNumber
    share: Share | None = None
    start_time: float = Field(ge=0, le=2**37)  # A timestamp. It tells one rollout's counts from another's.


class ModelState(BaseModel):
    last: int = Field(0, ge=0, le=MAX_VERSION)  # Outlives deleted versions, so that no number is reused.
    live: VersionNumber | None = None
    history: list[VersionNumber] = []  # The previous live versions, oldest first.
    rollout: Rollout | None = None
    changed: float = 0  # A timestamp. It makes each write unique, so readers can detect a change by comparing bytes.

    def is_in_service(self, version_number: int) -> bool:
        return version_number in (self.live, self.rollout and self.rollout.version)

    def set_live(self, version_number: int) -> None:
        if self.live not in (None, version_number):
            self.history = [*self.history, self.live][-_MAX_HISTORY:]
        self.live, self.rollout = version_number, None


def validate_model_name(name: str) -> str:
    if not re.fullmatch(MODEL_NAME_PATTERN, name):
        message = "is 1 to 63 of a-z, 0-9, '_' and '-', and starts with a letter or digit"
        raise InvalidInputError(f"A model's name {message}.", [{"row": None, "field": "name", "message": message}])
    return name
