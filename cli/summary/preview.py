"""The result of `preview`."""

from iris_service.cli.terminal import print_table, print_text
from iris_service.training.preview_schemas import Preview


def print_preview(preview: Preview) -> None:
    print_text(f"{preview.rows:,} rows, {len(preview.columns):,} columns", "bold")
    rows = (
        [
            column.name or f"(column {index + 1})",
            column.type,
            ": ".join(filter(None, [column.role, column.reason])),
            preview.first_rows[0][index],
            f"{column.missing:.1%}",
        ]
        for index, column in enumerate(preview.columns)
    )
    print_table(["Column", "Type", "Role", "First row", "Missing"], rows, text_column_count=4)
    print_text(preview.problem or f"It can be trained on, for the task {preview.task}.", "bold")
