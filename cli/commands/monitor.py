"""`drift`, `evaluate` and `rollout`."""

import sys
from pathlib import Path
from typing import Any

import rich_click as click

from iris_service.cli.errors import ExitStatus
from iris_service.cli.files import open_input
from iris_service.cli.options import (
    add_settings_options,
    file_argument,
    json_option,
    model_option,
    parse_settings,
    store_option,
)
from iris_service.cli.output import print_json
from iris_service.core.threads import get_thread_count
from iris_service.service.options import EvaluationOptions, InputOptions
from iris_service.storage.registry import ModelRegistry
lazy from iris_service.cli.summary.monitoring import print_drift, print_evaluation, print_rollout
lazy from iris_service.cli.terminal import show_read_progress
lazy from iris_service.service.checks.drift import check_drift
lazy from iris_service.service.checks.evaluation import evaluate_file
lazy from iris_service.service.rollouts.status import RolloutSetting, describe_rollout
lazy from iris_service.training.promotion.inputs import require_interchangeable


@click.command("drift")
@file_argument
@store_option
@model_option
@json_option
@add_settings_options(InputOptions)
def check_file_drift(file: Path, registry: ModelRegistry, model_name: str, as_json: bool, **flags: Any) -> None:
    """Compare a table's features and predictions with the training rows'. Exit with 3 if they have drifted."""
    options = parse_settings(InputOptions, flags)
    with open_input(file) as source, show_read_progress(source) as report_rows:
        report = check_drift(registry, model_name, options, source, report_rows, thread_count=get_thread_count())
    (print_json if as_json else print_drift)(report)
    if report.drifted:
        sys.exit(ExitStatus.CHECK_FAILED)


@click.command("evaluate")
@file_argument
@store_option
@model_option
@json_option
@add_settings_options(EvaluationOptions)
def evaluate_version(file: Path, registry: ModelRegistry, model_name: str, as_json: bool, **flags: Any) -> None:
    """Measure a version on newly labelled rows. Exit with 3 if it has degraded."""
    options = parse_settings(EvaluationOptions, flags)
    with open_input(file) as source, show_read_progress(source) as report_rows:
        evaluation = evaluate_file(registry, model_name, options, source, report_rows, thread_count=get_thread_count())
    (print_json if as_json else print_evaluation)(evaluation)
    if evaluation.degraded:
        sys.exit(ExitStatus.CHECK_FAILED)


@click.command("rollout")
@click.argument("version_number", type=int, required=False, metavar="[N]", help="The version to roll out")
@store_option
@model_option
@click.option("--share", type=float, metavar="FRACTION", help="Let it answer this share of requests, as in 0.1")
@click.option("--shadow", is_flag=True, help="Let it score a copy of each request")
@click.option("--stop", is_flag=True, help="End the rollout")
@json_option
def control_rollout(
    version_number: int | None,
    registry: ModelRegistry,
    model_name: str,
    share: float | None,
    shadow: bool,
    stop: bool,
    as_json: bool,
) -> None:
    """Start or stop a canary or a shadow. With no argument, show its figures."""
    if version_number is not None and not stop:
        setting = parse_settings(RolloutSetting, {"version": version_number, "share": share, "shadow": shadow})
        registry.start_rollout(model_name, setting.version, setting.share, require_interchangeable)
    elif version_number is not None or share is not None or shadow:
        raise click.UsageError("Give a version's number with --share or --shadow, or else --stop alone.")
    elif stop:
        registry.stop_rollout(model_name)
    (print_json if as_json else print_rollout)(describe_rollout(registry, model_name))
