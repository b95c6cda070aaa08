"""A table as training would read it. These classes are schemas in OpenAPI, so their names and fields are public."""

from typing import Literal

from pydantic import Field

from iris_service.core.schema import FeatureType, FrozenModel, Task

ColumnRole = Literal["target", "feature", "group", "time", "ignored"]


class PreviewColumn(FrozenModel):
    name: str
    reference: str = Field(description="What selects it in a setting: its name or, where that cannot, its number")
    type: FeatureType
    missing: float = Field(description="The fraction of its cells that are missing")
    role: ColumnRole | None = Field(description="Null if the problem prevents any role from being assigned")
    reason: str | None = Field(description="Why it is not a feature")


class Preview(FrozenModel):
    model: str
    rows: int
    task: Task | None = Field(description="Null if no role is assigned")
    columns: list[PreviewColumn]
    first_rows: list[list[str]] = Field(description="Up to five, as text. A long cell is truncated")
    problem: str | None = Field(description="Why training would refuse this table with these settings")
