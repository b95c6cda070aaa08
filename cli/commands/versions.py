"""`promote`, `rollback`, `delete`, `export` and `report`."""

from pathlib import Path
from typing import get_args

import rich_click as click

from iris_service.cli.files import open_output
from iris_service.cli.options import PATH, json_option, model_option, store_option
from iris_service.cli.output import print_json
from iris_service.storage.registry import ModelRegistry
from iris_service.training.export import ExportFormat, export_artifact
lazy from iris_service.service.descriptions import ModelDescriber
lazy from iris_service.training.report.html import render_report

_version_option = click.option(
    "--version", "version_number", type=int, metavar="N", help="The version; by default the live one"
)


@click.command("promote")
@click.argument("version_number", type=int, metavar="N", help="The version")
@store_option
@model_option
@json_option
def promote_version(version_number: int, registry: ModelRegistry, model_name: str, as_json: bool) -> None:
    """Make a version live."""
    registry.promote_version(model_name, version_number)
    _print_live_version(registry, model_name, as_json)


@click.command("rollback")
@store_option
@model_option
@click.option("--from", "expected_live", type=int, metavar="N", help="Only if this version is live")
@json_option
def roll_back_model(registry: ModelRegistry, model_name: str, expected_live: int | None, as_json: bool) -> None:
    """Make the previous live version live again."""
    registry.roll_back(model_name, expected_live)
    _print_live_version(registry, model_name, as_json)


@click.command("delete")
@click.argument("version_number", type=int, required=False, metavar="[N]", help="The version")
@store_option
@model_option
@click.option("--all", "delete_all", is_flag=True, help="Delete the whole model")
def delete_version(version_number: int | None, registry: ModelRegistry, model_name: str, delete_all: bool) -> None:
    """Delete a version that is not live, or a whole model."""
    if delete_all == (version_number is not None):
        raise click.UsageError("Give either a version's number or --all.")
    if version_number is None:
        registry.delete_model(model_name)
        print(f"Deleted {model_name}.")
    else:
        registry.delete_version(model_name, version_number)
        print(f"Deleted version {version_number} of {model_name}.")


@click.command("export")
@click.option("--out", "output_path", type=PATH, required=True, metavar="FILE", help="Where to write it")
@click.option(
    "--format",
    "export_format",
    type=click.Choice(get_args(ExportFormat)),
    help="By default onnx if FILE ends in .onnx, and otherwise npz",
)
@store_option
@model_option
@_version_option
@click.option("--with-rows", is_flag=True, help="Include the training rows that the report and promotion use")
def export_version(
    output_path: Path,
    export_format: ExportFormat | None,
    registry: ModelRegistry,
    model_name: str,
    version_number: int | None,
    with_rows: bool,
) -> None:
    """Write a version's .npz, or its network as ONNX, with no training row."""
    export_format = export_format or ("onnx" if output_path.suffix.lower() == ".onnx" else "npz")
    with open_output(output_path) as output:
        output.write(export_artifact(registry, model_name, version_number, export_format, with_rows))


@click.command("report")
@click.option("--out", "output_path", type=PATH, required=True, metavar="FILE.html", help="Where to write it")
@store_option
@model_option
@_version_option
def write_report(output_path: Path, registry: ModelRegistry, model_name: str, version_number: int | None) -> None:
    """Write a version's report: one HTML file that works offline."""
    with open_output(output_path) as output:
        output.write(render_report(registry.load_version(model_name, version_number, with_rows=True)).encode())


def _print_live_version(registry: ModelRegistry, model_name: str, as_json: bool) -> None:
    model = ModelDescriber(registry).describe_model(model_name)
    if as_json:
        print_json(model)
    else:
        print(f"Version {model.live} of {model_name} is live.")
