"""`predict` and `cluster`."""

import sys
from pathlib import Path
from typing import Any
lazy import asyncio

import rich_click as click

from iris_service.cli.files import compress_output, open_input, open_output
from iris_service.cli.options import (
    PATH,
    add_settings_options,
    file_argument,
    json_option,
    model_option,
    parse_settings,
    store_option,
)
from iris_service.cli.output import escape_for_terminal
from iris_service.core.threads import get_thread_count
from iris_service.service.options import ClusterOptions, PredictOptions, ScoringOptions
from iris_service.storage.registry import ModelRegistry
lazy from iris_service.cli.terminal import show_read_progress
lazy from iris_service.service.checks.skipped_rows import SkippedRowCounter
lazy from iris_service.service.inference import InferenceService
lazy from iris_service.service.model_cache import ModelCache
lazy from iris_service.service.scoring.pipeline import score_file

_output_option = click.option(
    "--out",
    "output_path",
    type=PATH,
    metavar="FILE",
    help="Write here, as Parquet or gzip if the name ends in .parquet or .gz",
)


@click.command("predict")
@file_argument
@store_option
@model_option
@_output_option
@json_option
@add_settings_options(PredictOptions)
def predict_file(
    file: Path, registry: ModelRegistry, model_name: str, output_path: Path | None, as_json: bool, **flags: Any
) -> None:
    """Write a table as CSV, with each row's class and probabilities, or its value, appended."""
    _score_file(file, registry, model_name, parse_settings(PredictOptions, flags), output_path, as_json)


@click.command("cluster")
@file_argument
@store_option
@model_option
@_output_option
@json_option
@add_settings_options(ClusterOptions)
def cluster_file(
    file: Path, registry: ModelRegistry, model_name: str, output_path: Path | None, as_json: bool, **flags: Any
) -> None:
    """Write a table as CSV, with each row's cluster appended."""
    _score_file(file, registry, model_name, parse_settings(ClusterOptions, flags), output_path, as_json)


def _score_file(
    path: Path,
    registry: ModelRegistry,
    model_name: str,
    options: ScoringOptions,
    output_path: Path | None,
    as_json: bool,
) -> None:
    counter = SkippedRowCounter()
    inference = InferenceService(ModelCache(registry, max_bytes=0), observers=[counter.add_outputs])
    session = asyncio.run(inference.open_session(model_name, options, get_thread_count()))
    with (
        open_input(path) as source,
        open_output(output_path, atomic_stdout=as_json) as file,
        compress_output(file, output_path) as output,
        show_read_progress(source, use_bar=not file.isatty()) as report_rows,
    ):
        is_parquet = output_path and output_path.suffix.lower() == ".parquet"
        response = score_file(session, source, "json" if as_json else "parquet" if is_parquet else "csv", report_rows)
        output.writelines(response.chunks)
        if as_json:
            counter.require_scored_rows()  # The error replaces the JSON, whereas CSV keeps its `error` column.
            output.write(b"\n")
    for row_number, reason in sorted(response.left_out_rows.items()):
        print(f"Left out row {row_number}: {reason}.", file=sys.stderr)
    counter.require_scored_rows()
    if counter.skipped_count:
        message = f"Skipped {counter.skipped_count:,} of {counter.row_count:,} rows. {counter.first_error}"
        print(escape_for_terminal(message), file=sys.stderr)
