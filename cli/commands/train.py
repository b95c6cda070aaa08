"""`train` and `import`, which add a version, and `preview`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import rich_click as click

from iris_service.cli.errors import ExitStatus
from iris_service.cli.files import open_input, open_output
from iris_service.cli.options import (
    PATH,
    add_settings_options,
    file_argument,
    json_option,
    model_option,
    parse_settings,
    store_option,
)
from iris_service.cli.output import escape_for_terminal, print_json
from iris_service.core.limits import ModelLimits
from iris_service.models.metadata import Result
from iris_service.storage.registry import ModelRegistry
from iris_service.training.settings import PromotionMode, TrainingSettings
lazy from iris_service.cli.summary.preview import print_preview
lazy from iris_service.cli.summary.version import print_summary
lazy from iris_service.cli.terminal import show_progress
lazy from iris_service.training.fit import SAVING_FRACTION
lazy from iris_service.training.pipeline import train_version
lazy from iris_service.training.preview import preview_table
lazy from iris_service.training.publish import import_archive, publish_version


@click.command("train")
@click.argument("file", type=PATH, required=False, help="A table, or - for standard input; by default Fisher's flowers")
@store_option
@model_option
@click.option("--out", "output_path", type=PATH, metavar="FILE.npz", help="Write the version's .npz here too")
@json_option
@add_settings_options(TrainingSettings)
def train_model(
    file: Path | None, registry: ModelRegistry, model_name: str, output_path: Path | None, as_json: bool, **flags: Any
) -> None:
    """Train a version, and make it live unless it is worse than the live one."""
    settings = parse_settings(TrainingSettings, flags)
    limits = parse_settings(ModelLimits, {})
    registry.blobs.verify_conditional_writes()  # Fail before the training, not after it.
    with (
        open_input(file) if file else nullcontext() as source,
        open_output(output_path) if output_path else nullcontext() as output,
        show_progress() as report_progress,
    ):
        version = train_version(registry, model_name, source, settings, report_progress, limits)
        report_progress("saving", SAVING_FRACTION)
        result = publish_version(registry, model_name, version, settings.promote)
        if output:
            output.write(registry.read_archive(model_name, result.version))
    if as_json:
        print_json(result)
    else:
        print_summary(registry.load_version(model_name, result.version, with_rows=True))
    _exit_if_held(result)


@click.command("preview")
@file_argument
@store_option
@model_option
@json_option
@add_settings_options(TrainingSettings)
def preview_file(file: Path, registry: ModelRegistry, model_name: str, as_json: bool, **flags: Any) -> None:
    """Show each column's type and role, as train would read them. Exit with 3 if train would refuse the table."""
    settings, limits = parse_settings(TrainingSettings, flags), parse_settings(ModelLimits, {})
    with open_input(file) as source:
        preview = preview_table(registry, model_name, source, settings, limits)
    (print_json if as_json else print_preview)(preview)
    if preview.problem:
        sys.exit(ExitStatus.CHECK_FAILED)


@click.command("import")
@click.argument("file", type=PATH, help="An .npz, or - for standard input")
@store_option
@model_option
@click.option(
    "--promote",
    type=click.Choice(get_args(PromotionMode)),
    default="auto",
    show_default=True,
    help="Whether the version goes live",
)
@json_option
def import_version(file: Path, registry: ModelRegistry, model_name: str, promote: PromotionMode, as_json: bool) -> None:
    """Validate a version that was trained elsewhere, and add it under the promotion rule."""
    limits = parse_settings(ModelLimits, {})
    with open_input(file) as source:
        result = import_archive(registry, model_name, source.read(), promote, limits)
    if as_json:
        print_json(result)
    else:
        print(escape_for_terminal(f"Imported version {result.version} of {model_name}. {result.reason}"))
    _exit_if_held(result)


def _exit_if_held(result: Result) -> None:
    if not result.promoted and result.reason_code != "never":
        sys.exit(ExitStatus.CHECK_FAILED)
