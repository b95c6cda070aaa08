"""Choosing which columns are features, which is the target, and why the others are ignored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.core.schema import Feature, FeatureType
from iris_service.tables.features import locate_features
from iris_service.tables.matching import FeatureMatcher, FeatureSource
from iris_service.tables.names import is_identifier_name, is_usual_target_name, match_name
from iris_service.tables.output_columns import find_output_columns
from iris_service.tables.profiles import CONSTANT_REASON, IDENTIFIER_REASON, ColumnProfile
from iris_service.tables.table import Table

ALL_FEATURES = "all"  # The value of `features` that selects every usable column.


@dataclass(frozen=True)
class RoleRequest:
    """The user's settings, and what the model already fixes. Columns are given by name, or by number from 1.

    Attributes:
        has_target: None if the table may have no target.
        expects_numbers: Whether the target must be numeric.
        fixed_features: Features that the table must have, and no others.
        live_features: Features that are kept if the table has them all, and whose types are kept in any case.
    """

    target: str | None = None
    has_target: bool | None = None
    expects_numbers: bool = False
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    types: Mapping[str, FeatureType] = field(default_factory=dict)
    group: str | None = None
    time: str | None = None
    fixed_features: Sequence[Feature] = ()
    live_features: Sequence[Feature] = ()


@dataclass(frozen=True)
class ColumnRoles:
    features: list[Feature]  # Each has a name and a type. The rest is inherited, or is still to be fitted.
    sources: list[FeatureSource]
    target: ColumnProfile | None
    group: ColumnProfile | None
    time: ColumnProfile | None
    ignore_reasons: dict[int, str]  # By column index.


def assign_roles(table: Table, profiles: list[ColumnProfile], request: RoleRequest) -> ColumnRoles:
    names = table.column_names
    if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InvalidInputError(
            f"More than one column is named {format_names(duplicates)}: rename or remove the repeats."
        )
    types = {find_column(names, name, "types"): column_type for name, column_type in request.types.items()}
    columns = _apply_overrides(profiles, types, find_output_columns(names))
    ignored_indices = {find_column(names, name, "ignore") for name in request.ignore}
    selects_all = list(request.features) == [ALL_FEATURES] and ALL_FEATURES not in names
    listed_indices = [] if selects_all else [find_column(names, name, "features") for name in request.features]
    assigned_indices = [*ignored_indices, *listed_indices]
    group = columns[find_column(names, request.group, "group")] if request.group else None
    time = columns[find_column(names, request.time, "time")] if request.time else None
    if group:  # A test row's group is one that the network has not seen.
        columns[group.index] = replace(group, exclusion_reason="it is the group")
    split_indices = [column.index for column in (group, time) if column]
    if target := _select_target(columns, [*assigned_indices, *split_indices], request):
        assigned_indices.append(target.index)
        if target.index in split_indices:
            raise InvalidInputError(f"{quote_text(target.name)} is the target, so it cannot be group or time.")
    if conflicts := [names[index] for index, count in Counter(assigned_indices).items() if count > 1]:
        raise InvalidInputError(
            f"{format_names(conflicts)} is given twice among target, features and ignore: give it one role."
        )

    live_matches = FeatureMatcher(request.live_features).match_columns(names)
    keeps_live_features = not request.features and 0 < len(live_matches) == len(request.live_features)
    unused_reason = "it is not one of the features"
    if request.fixed_features:
        features = list(request.fixed_features)
        sources = _locate_fixed_features(table, features, assigned_indices, types)
    else:
        if keeps_live_features:
            indices = list(dict.fromkeys([*(source.column_index for source in live_matches.values()), *types]))
            indices = [index for index in indices if index not in assigned_indices]
            unused_reason = f"the live version does not use it; set features to {ALL_FEATURES} to add it"
        else:
            indices = listed_indices or _infer_features(columns, assigned_indices)
        features, sources = _create_features(columns, indices, request.live_features, live_matches, types)

    used_indices = {target and target.index, *(source.column_index for source in sources)}
    ignore_reasons = {
        column.index: column.exclusion_reason or unused_reason
        for column in columns
        if column.index not in used_indices and (not column.is_empty or (column.name and table.has_header))
    }
    ignore_reasons |= dict.fromkeys(ignored_indices, "it is listed in ignore")
    return ColumnRoles(features, sources, target, group, time, ignore_reasons)


def find_column(names: list[str], reference: str, setting: str) -> int:
    """The index of the column that `reference` gives by name, or by number from 1."""
    matches = match_name(names, reference)
    if len(matches) == 1:
        return matches[0]
    if not matches and reference.isdecimal() and 1 <= int(reference) <= len(names):
        return int(reference) - 1
    raise InvalidInputError(
        f"{setting} names {quote_text(reference)}, which is not exactly one of the columns {format_names(names)}."
    )


def _apply_overrides(
    profiles: list[ColumnProfile], types: Mapping[int, FeatureType], output_indices: set[int]
) -> list[ColumnProfile]:
    columns = list(profiles)
    for index in output_indices:
        columns[index] = replace(columns[index], exclusion_reason="scoring added it")
    for index, column_type in types.items():
        columns[index] = replace(columns[index], type=column_type, exclusion_reason=None, has_units=False)
    return columns


def _select_target(
    columns: list[ColumnProfile], assigned_indices: list[int], request: RoleRequest
) -> ColumnProfile | None:
    names = [column.name for column in columns]
    if request.target:
        return columns[find_column(names, request.target, "target")]
    if request.has_target is False:
        return None
    fixed_sources = FeatureMatcher(request.fixed_features).match_columns(names).values()
    taken_indices = {*assigned_indices, *(source.column_index for source in fixed_sources)}
    return _infer_target([column for column in columns if column.index not in taken_indices], request)


def _infer_target(columns: list[ColumnProfile], request: RoleRequest) -> ColumnProfile | None:
    """The column with a usual name, or else the only one that could be classes."""
    if request.expects_numbers:
        columns = [replace(column, has_levels=True) for column in columns if column.type == "number"]
    candidates = [column for column in columns if is_usual_target_name(column.name) and not column.is_empty]
    if len(candidates) == 1:
        return candidates[0]
    candidates = candidates or [
        column
        for column in columns
        if column.has_levels and not column.has_units and column.exclusion_reason in (None, CONSTANT_REASON)
    ]
    if len(candidates) > 1:  # A constant column is a candidate only so that its error is about its one class.
        candidates = [column for column in candidates if not column.exclusion_reason] or candidates
    # A few whole numbers are as likely a count as classes, unless the features are known or its name is `y`.
    text_candidates = [column for column in candidates if column.type != "number"]
    is_named_y = [column.name.lower() for column in candidates] == ["y"]
    is_plain = text_candidates or request.fixed_features or request.expects_numbers or is_named_y
    if len(candidates) == 1 and is_plain:
        return candidates[0]
    if not text_candidates and not request.has_target:
        return None
    names = format_names([column.name for column in candidates], max_count=20)
    if len(candidates) > 1:
        raise InvalidInputError(f"The target could be any of {names}: set target to one, or set task to cluster.")
    hint = f" (perhaps {names})" if candidates else ""
    raise InvalidInputError(f"The target column cannot be inferred: set target{hint}, or set task to cluster.")


def _infer_features(columns: list[ColumnProfile], assigned_indices: list[int]) -> list[int]:
    columns = [column for column in columns if column.index not in assigned_indices]
    if names := [column.name for column in columns if column.has_units]:
        raise InvalidInputError(
            f"The cells of {format_names(names)} hold units: move them to the header, or set ignore."
        )
    indices = [column.index for column in columns if not column.exclusion_reason]
    # A counter is a feature where it is the only column, as x is in y = 2x.
    return indices or [
        column.index
        for column in columns
        if column.type == "number"
        and column.exclusion_reason == IDENTIFIER_REASON
        and not is_identifier_name(column.name)
    ]


def _create_features(
    columns: list[ColumnProfile],
    indices: list[int],
    live_features: Sequence[Feature],
    live_matches: Mapping[int, FeatureSource],
    types: Mapping[int, FeatureType],
) -> tuple[list[Feature], list[FeatureSource]]:
    """The live version's features keep their spelling, type, unit and order, which callers rely on."""
    if not indices:
        raise InvalidInputError(
            f"The table has no column to learn from among {format_names([column.name for column in columns])}: "
            "check separator and header, or list the columns in features."
        )
    inherited = {
        source.column_index: (live_features[feature_index], source) for feature_index, source in live_matches.items()
    }
    if set(indices) == inherited.keys():
        indices = list(inherited)
    features, sources = [], []
    for index in indices:
        feature, source = inherited.get(index, (None, FeatureSource(index)))
        if not feature or types.get(index, feature.type) != feature.type:
            name = feature.name if feature else columns[index].name or f"column_{index + 1}"
            feature, source = Feature.model_construct(name=name, type=columns[index].type), FeatureSource(index)
        features.append(feature)
        sources.append(source)
    return features, sources


def _locate_fixed_features(
    table: Table, features: Sequence[Feature], assigned_indices: list[int], types: Mapping[int, FeatureType]
) -> list[FeatureSource]:
    sources = list(locate_features(table, FeatureMatcher(features), assigned_indices).values())
    conflicts = [index for index, _ in sources if index in assigned_indices or types.get(index, "number") != "number"]
    if conflicts:
        names = format_names([table.column_names[index] for index in conflicts])
        raise InvalidInputError(f"{names} is a numeric feature of this model, so it can have no other role or type.")
    return sources
