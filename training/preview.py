"""Reading a table as training would, without fitting anything."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from iris_service.core.errors import InvalidInputError, TooLargeError, UnreadableInputError, truncate_text
from iris_service.core.limits import ModelLimits
from iris_service.core.schema import MAX_NAME_LENGTH, FeatureType
from iris_service.core.validation import list_missing_numbers
from iris_service.storage.registry import ModelRegistry
from iris_service.tables.dataset import read_all_rows
from iris_service.tables.names import normalize_name
from iris_service.tables.profiles import ColumnProfile
from iris_service.tables.roles import ColumnRoles, find_column
from iris_service.tables.targets import select_missing_texts
from iris_service.tables.values import get_missing_values
from iris_service.training.columns import ColumnPlan
from iris_service.training.prepare import decode_dataset
from iris_service.training.presets import get_preset
from iris_service.training.preview_schemas import ColumnRole, Preview, PreviewColumn
from iris_service.training.settings import TrainingSettings
from iris_service.training.source import TrainingSource, load_live_version, read_source

_SHOWN_ROWS = 5
_MAX_CELL_LENGTH = 100


def preview_table(
    registry: ModelRegistry,
    model_name: str,
    source: TrainingSource,
    settings: TrainingSettings,
    limits: ModelLimits,
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> Preview:
    """A table that cannot be read raises. Once it has columns, a refusal is returned as `problem`."""
    table = read_source(model_name, source, settings, max_bytes)
    live = load_live_version(registry, model_name)
    rows = read_all_rows(table, max_rows)
    plan = ColumnPlan(table, rows, get_preset(model_name), settings, live.schema if live else None)
    roles = task = problem = None
    try:
        roles, task = plan.roles, plan.task
        decode_dataset(plan, limits)
    except (InvalidInputError, TooLargeError, UnreadableInputError) as error:
        problem = str(error)
    first_rows = rows[:_SHOWN_ROWS, : len(table.column_names)].rows()
    return Preview(
        model=model_name,
        rows=rows.height,
        task=task,
        columns=list(_describe_columns(plan, roles)),
        first_rows=[[truncate_text(cell or "", _MAX_CELL_LENGTH) for cell in row] for row in first_rows],
        problem=problem,
    )


def _describe_columns(plan: ColumnPlan, roles: ColumnRoles | None) -> Iterator[PreviewColumn]:
    references, types = _list_references(plan.table.column_names), _list_types(plan, roles)
    role_by_index, ignore_reasons = (_map_roles(roles, len(types)), roles.ignore_reasons) if roles else ({}, {})
    for index, profile in enumerate(plan.profiles):
        role, reason = role_by_index.get(index), ignore_reasons.get(index) or profile.exclusion_reason
        yield PreviewColumn(
            name=profile.name,
            reference=references[index],
            type=types[index],
            missing=_count_missing(plan, index, types[index], role) / plan.rows.height,
            role=role,
            reason=reason if role in ("ignored", None) else None,
        )


def _list_types(plan: ColumnPlan, roles: ColumnRoles | None) -> list[FeatureType]:
    """Each column's inferred type, unless the `types` setting or its feature has another."""
    types = [profile.type for profile in plan.profiles]
    for reference, column_type in (plan.settings.types or {}).items():
        with suppress(InvalidInputError):  # `problem` reports it.
            types[find_column(plan.table.column_names, reference, "types")] = column_type
    if roles:
        for feature, source in zip(roles.features, roles.sources, strict=True):
            types[source.column_index] = feature.type
    return types


def _map_roles(roles: ColumnRoles, column_count: int) -> dict[int, ColumnRole]:
    """By column index. A group or a time that is also a feature has the role `feature`."""
    role_by_index: dict[int, ColumnRole] = dict.fromkeys(range(column_count), "ignored")
    columns: dict[ColumnRole, ColumnProfile | None] = {"group": roles.group, "time": roles.time, "target": roles.target}
    role_by_index |= {column.index: role for role, column in columns.items() if column}
    for source in roles.sources:
        role_by_index[source.column_index] = "feature"
    return role_by_index


def _list_references(names: list[str]) -> list[str]:
    name_counts, normalized_names = Counter(names), set(map(normalize_name, names))
    return [
        name if _is_selectable(name, name_counts) else _format_column_number(index, normalized_names)
        for index, name in enumerate(names)
    ]


def _count_missing(plan: ColumnPlan, index: int, column_type: FeatureType, role: ColumnRole | None) -> int:
    text = plan.rows.to_series(index).str.strip_chars().fill_null("")
    spellings = get_missing_values(column_type, plan.missing_values)
    if role == "target" and plan.task == "classification" and plan.roles.target:
        with suppress(InvalidInputError):  # `problem` reports it.
            spellings = select_missing_texts(plan.table, text, plan.roles.target, plan.missing_values)
    is_missing = text.is_in(spellings)
    if column_type == "number" and (sentinels := list_missing_numbers(plan.missing_values)):
        is_missing |= plan.table.extract_numbers(plan.rows, index).is_in(sentinels).fill_null(False)
    return int(is_missing.sum())


def _is_selectable(name: str, name_counts: Counter[str]) -> bool:
    """A list in a flag or a query is split at commas, and its items are stripped."""
    return name_counts[name] == 1 and 0 < len(name) <= MAX_NAME_LENGTH and "," not in name and name == name.strip()


def _format_column_number(index: int, normalized_names: set[str]) -> str:
    """A name takes precedence over a number, so zeros are prefixed until no column has it as its name."""
    reference = str(index + 1)
    while reference in normalized_names:
        reference = f"0{reference}"
    return reference
