"""The rows and the columns that a version learned from."""

from iris_service.cli.terminal import MAX_LISTED_ITEMS, join_items, print_text
from iris_service.models.metadata import Data
from iris_service.tables.names import is_class_name

_PLURAL_TYPES = {"number": "Numbers", "category": "Categories", "boolean": "Booleans", "datetime": "Dates"}


def print_data(data: Data, has_explicit_task: bool) -> None:
    names_by_type = {name: [feature for feature in data.types if data.types[feature] == name] for name in _PLURAL_TYPES}
    if names_by_type["number"] == data.features:
        print_text(f"{data.rows:,} rows, {len(data.features)} features: {join_items(data.features)}", "bold")
    else:
        print_text(f"{data.rows:,} rows, {len(data.features)} features", "bold")
        for feature_type, names in names_by_type.items():
            if names:
                print_text(f"{_PLURAL_TYPES[feature_type]}: {join_items(names)}")
    if data.classes:
        print_text(f"{len(data.classes)} classes in {data.target}: {join_items(data.classes)}")
        is_numeric = all(name.lstrip("-").replace(".", "").isdecimal() for name in data.classes)
        if is_numeric and not has_explicit_task and not is_class_name(data.target or ""):
            print_text("To predict it as a number instead, set task to regression")
    if data.encoding and not data.encoding.startswith(("utf", "ascii")):
        print_text(f"Read as {data.encoding}; if the text looks wrong, set encoding")
    if data.skipped:
        print_text(
            f"Skipped {data.skipped:,} with a missing target or measurement: rows {join_items(data.skipped_rows)}"
        )
    for left_out in data.left_out:
        print_text(f"Left out row {left_out.row}: {left_out.reason}")
    for ignored in data.ignored[:MAX_LISTED_ITEMS]:
        print_text(f"Ignored {ignored.column or 'a column'}: {ignored.reason}")
    print_text()
