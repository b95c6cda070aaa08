"""Printing text and JSON."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import orjson


@contextmanager
def reopen_stdout() -> Iterator[None]:
    """Make each write to `sys.stdout` complete, or raise `OSError` by the end of the block.

    Under `PYTHONUNBUFFERED`, Python's own stream drops the rest of a partial write.
    """
    with (
        open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors, closefd=False) as file,
        redirect_stdout(file),
    ):
        yield


def escape_for_terminal(text: str) -> str:
    """Escape control characters, and those that the terminal's encoding lacks."""
    printable = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return printable.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def print_json(value: Any) -> None:
    content = orjson.dumps(value, default=lambda model: model.model_dump(mode="json"), option=orjson.OPT_APPEND_NEWLINE)
    sys.stdout.buffer.write(content)
