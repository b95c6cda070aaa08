"""The entry points."""

import sys
from collections.abc import Callable

import rich_click as click

from iris_service.cli.errors import run_command
lazy from iris_service.cli.commands import models, monitor, score, serve, store, train, versions

# Each is a function, so that a command imports only its own module.
_COMMANDS: dict[str, Callable[[], click.Command]] = {
    "serve": lambda: serve.serve_store,
    "preview": lambda: train.preview_file,
    "train": lambda: train.train_model,
    "import": lambda: train.import_version,
    "predict": lambda: score.predict_file,
    "cluster": lambda: score.cluster_file,
    "drift": lambda: monitor.check_file_drift,
    "evaluate": lambda: monitor.evaluate_version,
    "models": lambda: models.list_models,
    "versions": lambda: models.list_versions,
    "inspect": lambda: models.inspect_version,
    "rollout": lambda: monitor.control_rollout,
    "promote": lambda: versions.promote_version,
    "rollback": lambda: versions.roll_back_model,
    "delete": lambda: versions.delete_version,
    "export": lambda: versions.export_version,
    "report": lambda: versions.write_report,
    "copy": lambda: store.copy_to_store,
    "token": lambda: serve.print_token,
}


def main() -> None:
    names = _COMMANDS.keys() & sys.argv[1:2] or _COMMANDS
    commands = [_COMMANDS[name]() for name in names]
    run_command(click.RichGroup(commands=commands, help="From a table to a prediction API."))


def run_train_command() -> None:
    run_command(train.train_model)
