"""Matching column names and JSON keys to a schema's features."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from iris_service.core.errors import InvalidInputError, format_names
from iris_service.core.schema import UNIT_DIVISORS, Feature
from iris_service.tables.names import extract_qualifiers, normalize_name, split_unit


class FeatureSource(NamedTuple):
    column_index: int
    divisor: float = 1.0  # Converts the column's unit to the feature's.


class FeatureMatcher:
    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.feature_names = [feature.name for feature in features]
        self._index_by_name = {name: index for index, name in enumerate(self.feature_names)}
        self._indices_by_normalized_name: dict[str, list[int]] = defaultdict(list)
        self._indices_by_stem: dict[str, list[int]] = defaultdict(list)
        self._qualifiers = list(map(extract_qualifiers, self.feature_names))
        for index, name in enumerate(self.feature_names):
            self._indices_by_normalized_name[normalize_name(name)].append(index)
            self._indices_by_stem[split_unit(name)[0]].append(index)

    def match_columns(self, column_names: Sequence[str]) -> dict[int, FeatureSource]:
        """Map the index of each feature that is present to its source.

        A column with the feature's name takes precedence over one that only shares its stem, as in `length (mm)`.
        """
        name_matches: dict[int, list[FeatureSource]] = defaultdict(list)
        stem_matches: dict[int, list[FeatureSource]] = defaultdict(list)
        for column_index, column_name in enumerate(column_names):
            feature_index = self._find_by_name(column_name)
            if feature_index is not None:
                name_matches[feature_index].append(FeatureSource(column_index))
                continue
            candidates = self._indices_by_stem.get(split_unit(column_name)[0], [])
            if len(candidates) == 1 and (divisor := self._get_divisor(candidates[0], column_name)):
                stem_matches[candidates[0]].append(FeatureSource(column_index, divisor))

        matches = stem_matches | name_matches
        for feature_index, sources in matches.items():
            if len(sources) > 1:
                duplicates = format_names([column_names[source.column_index] for source in sources])
                name = self.feature_names[feature_index]
                raise InvalidInputError(f"{name} is given more than once ({duplicates}): keep one.")
        return {feature_index: matches[feature_index][0] for feature_index in sorted(matches)}

    def iterate_missing(self, matches: Mapping[int, FeatureSource]) -> Iterator[str]:
        """The names of the features that `matches` lacks."""
        return (name for index, name in enumerate(self.feature_names) if index not in matches)

    def _find_by_name(self, column_name: str) -> int | None:
        if column_name in self._index_by_name:
            return self._index_by_name[column_name]
        candidates = self._indices_by_normalized_name.get(normalize_name(column_name), [])
        candidates = [index for index in candidates if self._is_compatible(index, column_name)]
        return candidates[0] if len(candidates) == 1 else None

    def _get_divisor(self, feature_index: int, column_name: str) -> float | None:
        """None if the column's unit cannot be converted to the feature's."""
        feature_unit, column_unit = self.features[feature_index].unit, split_unit(column_name)[1]
        if feature_unit and column_unit:
            return UNIT_DIVISORS[feature_unit].get(column_unit)
        return 1.0 if self._is_compatible(feature_index, column_name) else None

    def _is_compatible(self, feature_index: int, column_name: str) -> bool:
        """A name with no unit or sign is compatible with any."""
        feature = self.features[feature_index]
        expected = self._qualifiers[feature_index] or set(filter(None, [feature.unit, feature.symbol]))
        actual = extract_qualifiers(column_name)
        return not expected or not actual or expected == actual
