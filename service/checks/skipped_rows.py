"""Counting the rows that `invalid=skip` skips."""

from dataclasses import dataclass

from iris_service.core.errors import InvalidInputError
from iris_service.core.outputs import Outputs
from iris_service.service.loaded_model import LoadedModel


@dataclass
class SkippedRowCounter:
    row_count: int = 0
    skipped_count: int = 0
    first_error: str = ""

    def add_outputs(self, model: LoadedModel, outputs: Outputs) -> None:
        """An observer for `InferenceSession`."""
        self.row_count += len(outputs.rows)
        if errors := outputs.errors:
            self.row_count += len(errors.indices)
            self.skipped_count += len(errors.indices)
            self.first_error = self.first_error or str(errors.create_error(errors.indices[:1]))

    def require_scored_rows(self) -> None:
        if self.skipped_count and self.skipped_count == self.row_count:
            raise InvalidInputError(f"No row is valid ({self.skipped_count:,} skipped). {self.first_error}")
