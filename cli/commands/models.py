"""`models`, `versions` and `inspect`."""

import rich_click as click

from iris_service.cli.options import json_option, model_option, store_option
from iris_service.cli.output import print_json
from iris_service.core.errors import CorruptArtifactError, NotFoundError
from iris_service.models.metrics import RegressionScores
from iris_service.storage.registry import ModelRegistry
lazy from iris_service.cli.summary.version import print_summary
lazy from iris_service.cli.terminal import print_table
lazy from iris_service.service.descriptions import ModelDescriber, ModelInfo, describe_version
lazy from iris_service.service.loaded_model import LoadedModel


@click.command("models")
@store_option
@json_option
def list_models(registry: ModelRegistry, as_json: bool) -> None:
    """List the models."""
    models = ModelDescriber(registry).describe_models()
    if as_json:
        print_json(models)
        return
    rows = (
        [
            model.name,
            model.task or "",
            model.live or "none",
            len(model.versions),
            len(model.features),
            len(model.classes),
        ]
        for model in models
    )
    print_table(["Model", "Task", "Live", "Versions", "Features", "Classes"], rows, text_column_count=2)


@click.command("versions")
@store_option
@model_option
@json_option
def list_versions(registry: ModelRegistry, model_name: str, as_json: bool) -> None:
    """List a model's versions."""
    model = ModelDescriber(registry).describe_model(model_name)
    if as_json:
        print_json(model)
        return
    headings = ["Version", "Created", "Recipe", "Promotion", "Rows"]
    headings += ["Test R²", "Test RMSE"] if model.task == "regression" else ["Test accuracy", "Test loss"]
    roles = {model.live: "live"}
    if model.live and (rollout := registry.read_state(model_name).rollout):
        roles[rollout.version] = "canary" if rollout.share else "shadow"
    rows = (_format_version(registry, model, number, roles.get(number)) for number in model.versions)
    print_table(headings, rows, text_column_count=4)


@click.command("inspect")
@click.argument("version_number", type=int, required=False, metavar="[N]", help="The version; by default the live one")
@store_option
@model_option
@json_option
def inspect_version(version_number: int | None, registry: ModelRegistry, model_name: str, as_json: bool) -> None:
    """Show a version's data and metrics."""
    version, archive = registry.read_version(model_name, version_number, with_rows=not as_json)
    if as_json:
        print_json(describe_version(registry, LoadedModel(version, archive)))
    else:
        print_summary(version)


def _format_version(registry: ModelRegistry, model: ModelInfo, version_number: int, role: str | None) -> list[object]:
    title = f"{version_number} ({role})" if role else version_number
    try:
        metadata = registry.load_version(model.name, version_number).metadata
    except CorruptArtifactError:
        return [title, "damaged"]
    except NotFoundError:
        return [title, "deleted"]
    reason_code = metadata.decision.reason_code if metadata.decision else ""
    cells: list[object] = [
        title,
        metadata.created,
        metadata.settings.get("recipe"),
        reason_code,
        f"{metadata.data.rows:,}",
    ]
    if network := metadata.metrics.network:
        cells += [f"{network.test_accuracy:.4f}", f"{network.test_loss:.4f}"]
    elif isinstance(scores := metadata.metrics.test, RegressionScores):
        cells += [f"{scores.r2:.4f}", f"{scores.rmse:.6g}"]
    return cells
