"""`copy`."""

import rich_click as click

from iris_service.cli.options import json_option, store_option
from iris_service.cli.output import escape_for_terminal, print_json
from iris_service.storage.copying import copy_store
from iris_service.storage.registry import ModelRegistry, open_registry


@click.command("copy")
@click.argument("destination", help="s3://BUCKET/PREFIX, or a directory")
@store_option
@json_option
def copy_to_store(destination: str, registry: ModelRegistry, as_json: bool) -> None:
    """Copy every model, version and job record to another store."""
    blobs = open_registry(destination).blobs
    result = copy_store(registry, blobs)
    if as_json:
        print_json(result._asdict())
        return
    suffix = f" It had {result.existing_files:,} more already." if result.existing_files else ""
    message = f"Copied {result.copied_files:,} files of {', '.join(result.models)} to {blobs.location}.{suffix}"
    print(escape_for_terminal(message))
