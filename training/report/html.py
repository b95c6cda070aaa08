"""Rendering a version's report: one HTML file that works offline."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from iris_service.models.training_rows import ClassifiedRows
from iris_service.models.version import ModelVersion
from iris_service.training.report.assets import REPORT_ASSETS
from iris_service.training.report.diagnostics import build_diagnostics, build_importance_plot
from iris_service.training.report.figures import FigureBuilder
from iris_service.training.report.maps import MapBuilder
from iris_service.training.report.predictions import format_value, select_examples, select_misclassified
from iris_service.training.report.scores import format_profile, format_scores

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_report(version: ModelVersion) -> str:
    """Without `version.rows`, the plots and tables of rows are omitted."""
    schema, metrics = version.schema, version.metadata.metrics
    held_out = version.held_out_rows
    classified = held_out if isinstance(held_out, ClassifiedRows) else None
    return _TEMPLATES.get_template("report.html").render(
        version=version,
        schema=schema,
        classes=schema.classes,
        metadata=version.metadata,
        data=version.metadata.data,
        metrics=metrics,
        scores=format_scores(metrics),
        diagnostics=build_diagnostics(schema, held_out) if held_out else [],
        importance_plot=build_importance_plot(schema, metrics.importance),
        figures=FigureBuilder(version),
        maps=MapBuilder(version, version.rows) if version.rows and version.metadata.plane else None,
        held_out=held_out,
        examples=select_examples(schema, classified, version.metadata.settings.get("recipe")) if classified else [],
        misclassified=select_misclassified(schema, classified) if classified else [],
        format_value=format_value,
        format_profile=format_profile,
        assets=_read_assets(),
    )


@cache
def _read_assets() -> dict[str, str]:
    """One copy for all reports, as a template's context lives on in a reference cycle."""
    return {name: path.read_text(encoding="utf-8") for name, path in REPORT_ASSETS.items()}
