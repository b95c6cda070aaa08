"""Converting exceptions to messages and exit statuses."""

import signal
import sys
from contextlib import nullcontext, suppress
from enum import IntEnum
from typing import NoReturn

import rich_click as click

from iris_service.cli.output import escape_for_terminal, print_json, reopen_stdout
from iris_service.core.errors import ApplicationError, InvalidInputError, OutOfMemoryError, get_os_error_type


class ExitStatus(IntEnum):
    FAILURE = 1
    USAGE = 2
    CHECK_FAILED = 3  # A version was held or has degraded, rows have drifted, or a table has a problem.
    INTERRUPTED = 130


def run_command(command: click.Command) -> None:
    """Run `command` with the process's arguments."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # Click would exit with status 1.
        signal.signal(signal.SIGINT, lambda signal_number, frame: sys.exit(ExitStatus.INTERRUPTED))
    try:
        with reopen_stdout() if sys.stdout else nullcontext():  # It is None if file descriptor 1 is closed.
            # In standalone mode, click prints usage errors as text itself.
            command.main(standalone_mode=not _is_json_requested())
    except BrokenPipeError:  # The reader has exited early, as `head` does.
        sys.exit(ExitStatus.FAILURE)
    except click.ClickException as error:
        exit_with_error(InvalidInputError(error.format_message()), ExitStatus.USAGE)
    except ApplicationError as error:
        exit_with_error(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
        exit_with_error(get_os_error_type(error)(message))
    except MemoryError:
        exit_with_error(OutOfMemoryError("There is not enough memory."))


def exit_with_error(error: ApplicationError, status: ExitStatus = ExitStatus.FAILURE) -> NoReturn:
    lines = [f"Error: {error}"]
    for detail in error.details[1:]:
        if detail["row"]:
            lines.append(f"  row {detail['row']}: {detail['field'] or 'it'} {detail['message']}")
    print(*map(escape_for_terminal, lines), sep="\n", file=sys.stderr)
    if _is_json_requested():
        with suppress(OSError), reopen_stdout():  # The error may be that it cannot be written.
            print_json(error.to_dict())
    sys.exit(status)


def _is_json_requested() -> bool:
    """From the raw arguments, because parsing may fail before it reaches the flag."""
    return "--json" in sys.argv
