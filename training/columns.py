"""Choosing a table's roles and task, from its cells, the settings and the live version."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from iris_service.core.errors import InvalidInputError, quote_text
from iris_service.core.schema import Schema, Task
from iris_service.tables.names import normalize_name
from iris_service.tables.profiles import ColumnProfile, profile_columns
from iris_service.tables.roles import ColumnRoles, RoleRequest, assign_roles, find_column
from iris_service.tables.table import Table
from iris_service.tables.targets import infer_task
from iris_service.training.presets import Preset
from iris_service.training.settings import TrainingSettings


@dataclass(frozen=True)
class ColumnPlan:
    """Each choice is made on first use, so that the earlier ones are still available if it raises.

    Attributes:
        rows: The whole table as one block.
    """

    table: Table
    rows: pl.DataFrame
    preset: Preset
    settings: TrainingSettings
    live_schema: Schema | None

    @cached_property
    def inherited_schema(self) -> Schema | None:
        """The live version's, if this is a retrain for the same purpose. Otherwise its choices do not apply."""
        live = self.live_schema
        return live if live and _keeps_target(self.table, live, self.settings) else None

    @cached_property
    def missing_values(self) -> Sequence[str] | None:
        if self.settings.missing_values is None and self.inherited_schema:
            return self.inherited_schema.missing_values
        return self.settings.missing_values

    @cached_property
    def profiles(self) -> list[ColumnProfile]:
        return profile_columns(self.table, self.rows, self.missing_values)

    @cached_property
    def roles(self) -> ColumnRoles:
        request = _create_role_request(self.table, self.preset, self.settings, self.inherited_schema)
        return assign_roles(self.table, self.profiles, request)

    @cached_property
    def task(self) -> Task:
        target, live = self.roles.target, self.inherited_schema
        if not target:
            return "cluster"
        if self.preset.features:
            return "classification"
        if self.settings.task:
            return self.settings.task
        if live and normalize_name(live.target or "") == normalize_name(target.name):
            return live.task
        return infer_task(self.table, self.rows, target)


def _keeps_target(table: Table, live: Schema, settings: TrainingSettings) -> bool:
    if live.task == "cluster":
        return not settings.target and settings.task in (None, "cluster")
    if not settings.target:
        return settings.task != "cluster"
    if settings.target.isdecimal() and not table.has_header:  # It has no name to compare.
        return True
    with suppress(InvalidInputError):  # `roles` reports it.
        name = table.column_names[find_column(table.column_names, settings.target, "target")]
        return normalize_name(name) == normalize_name(live.target or "")
    return False


def _create_role_request(table: Table, preset: Preset, settings: TrainingSettings, live: Schema | None) -> RoleRequest:
    target = settings.target
    if live and live.target and not target:
        other_roles = set(map(normalize_name, [*(settings.ignore or ()), *(settings.features or ())]))
        if normalize_name(live.target) in set(map(normalize_name, table.column_names)) - other_roles:
            target = live.target
    if settings.task:
        has_target: bool | None = settings.task != "cluster"
    elif live and live.task == "cluster" and not preset.features:
        has_target = False
    else:
        has_target = None if settings.k else True
    return RoleRequest(
        target=target,
        has_target=has_target,
        expects_numbers=settings.task == "regression",
        features=settings.features or (),
        ignore=settings.ignore or (),
        types=settings.types or {},
        group=_inherit_column(table, "group", settings.group, live.group if live else None),
        time=_inherit_column(table, "time", settings.time, live.time if live else None),
        fixed_features=preset.features,
        live_features=live.features if live else (),
    )


def _inherit_column(table: Table, setting: str, name: str | None, live_name: str | None) -> str | None:
    """An empty `name` means no column."""
    if name is None and live_name and normalize_name(live_name) not in map(normalize_name, table.column_names):
        raise InvalidInputError(
            f"The live version's {setting} is {quote_text(live_name)}, which the table lacks: "
            f'add it, or set {setting} to another column or to "".'
        )
    return live_name if name is None else name
