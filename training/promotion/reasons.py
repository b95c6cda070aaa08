"""Why a version is held."""

from typing import NamedTuple


class RejectionReason(NamedTuple):
    code: str
    clause: str  # Completes the sentence "It was held because …".
