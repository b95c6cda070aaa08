"""The options that commands share, and options generated from a settings model."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import rich_click as click
from pydantic import BaseModel
from pydantic.fields import FieldInfo
lazy import platformdirs

from iris_service.cli.errors import ExitStatus, exit_with_error
from iris_service.core.errors import InvalidInputError
from iris_service.core.settings import unwrap_single_values, validate_settings
from iris_service.service.settings import DEFAULT_MODEL_NAME
from iris_service.storage.registry import open_registry
from iris_service.storage.state import validate_model_name
from iris_service.tables.options import ParseOptions

PATH = click.Path(path_type=Path, readable=False)  # Opening the file reports why it cannot be read.
_PARSE_PANEL = "Settings for an ambiguous file"


def _check_model_name(context: click.Context, parameter: click.Parameter, name: str) -> str:
    try:
        return validate_model_name(name)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None


store_option = click.option(
    "--store",
    "registry",
    envvar="IRIS_STORE",
    show_envvar=True,
    metavar="STORE",
    default=lambda: str(platformdirs.user_data_path("iris-service")),
    callback=lambda context, parameter, location: open_registry(location),
    help="A directory, or s3://BUCKET/PREFIX; by default in your data directory",
)
model_option = click.option(
    "--model",
    "model_name",
    metavar="NAME",
    default=DEFAULT_MODEL_NAME,
    show_default=True,
    callback=_check_model_name,
    help="The model's name",
)
file_argument = click.argument("file", type=PATH, default="-", help="A table, or - for standard input")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON")


def add_settings_options[Command: Callable[..., None]](model_type: type[BaseModel]) -> Callable[[Command], Command]:
    """A decorator that adds an option for each described field. The command passes them to `parse_settings`."""

    def add_options(command: Command) -> Command:
        for name, field in reversed(model_type.model_fields.items()):
            if field.description:
                command = _create_option(name, field)(command)
        for panel in reversed(["Arguments", "Options", "Settings", _PARSE_PANEL]):  # This sets their order in --help.
            command = click.option_panel(panel)(command)
        return command

    return add_options


def parse_settings[Model: BaseModel](model_type: type[Model], flags: Mapping[str, Any]) -> Model:
    """Options arrive as text, so that the model alone validates them, as it does for HTTP."""
    values = {}
    for name, value in flags.items():
        if value not in (None, ()):
            values[name] = value if isinstance(value, tuple) else [value]
    try:
        return validate_settings(model_type, unwrap_single_values(values))
    except InvalidInputError as error:
        exit_with_error(error, ExitStatus.USAGE)


def _create_option[Command: Callable[..., None]](name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    help_text = field.description or ""
    if choices := _list_choices(field.annotation):
        help_text += f": {', '.join(choices)}"
    if field.default is not None:
        help_text += f" (default {field.default})"
    panel = _PARSE_PANEL if name in ParseOptions.model_fields else "Settings"
    if field.annotation is bool:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=help_text, panel=panel)
    is_list = any(name in str(field.annotation) for name in ("list[", "dict["))
    return click.option(
        f"--{flag}", multiple=is_list, metavar="A,B" if is_list else "VALUE", help=help_text, panel=panel
    )


def _list_choices(annotation: Any) -> Sequence[str]:
    """The values of a `Literal`, which may be optional."""
    literals = (member for member in (annotation, *get_args(annotation)) if get_origin(member) is Literal)
    return get_args(next(literals, None))
