"""A command writes all of its output, or fails."""

import os
import resource
import subprocess

import psutil
import pytest

from tests.support.processes import COMMAND, ServerProcess, create_environment, interrupt_system_call, run_cli

MAX_FILE_BYTES = 10


@pytest.fixture(params=["", "1"], ids=["buffered", "unbuffered"])
def environment(request, shared_registry):
    return create_environment(IRIS_STORE=shared_registry.root, PYTHONUNBUFFERED=request.param)


@pytest.fixture
def predict_arguments(tmp_path):
    """The output is far larger than a pipe's buffer."""
    (tmp_path / "rows.csv").write_text("5.1,3.5,1.4,0.2\n" * 20_000)
    return ["predict", tmp_path / "rows.csv"]


def test_interrupted_write_is_completed(shared_registry, environment, predict_arguments):
    with psutil.Popen([COMMAND, *predict_arguments], stdout=subprocess.PIPE, env=environment) as process:
        head = process.stdout.read(1000)  # It is past the header, so the write of the rows has begun.
        interrupt_system_call(process)
        content = head + process.stdout.read()
    expected = run_cli(shared_registry.root, *predict_arguments).stdout
    assert (process.returncode, len(content), content == expected) == (0, len(expected), True)


@pytest.mark.parametrize(
    "arguments", [["export", "--out", "-"], ["models", "--json"], ["models"], ["token"]], ids=" ".join
)
def test_output_that_does_not_fit_is_an_error(shared_registry, environment, tmp_path, arguments):
    run_cli(shared_registry.root, "token")
    with (tmp_path / "output").open("wb") as file:
        process = subprocess.run(
            [COMMAND, *arguments],
            stdout=file,
            stderr=subprocess.PIPE,
            env=environment | {"PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES)),
        )
    assert (process.returncode, process.stderr) == (1, b"Error: File too large.\n")


def test_closed_pipe_ends_a_command_silently(environment, predict_arguments):
    for arguments in predict_arguments, ["models", "--json"], ["models"]:
        read_descriptor, write_descriptor = os.pipe()
        os.close(read_descriptor)
        process = subprocess.run(
            [COMMAND, *arguments], stdout=write_descriptor, stderr=subprocess.PIPE, env=environment
        )
        os.close(write_descriptor)
        assert (process.returncode, process.stderr) == (1, b""), arguments


def test_server_starts_without_standard_output(registry):
    with ServerProcess(registry.root, prefix=["sh", "-c", 'exec "$@" >&-', "sh"]) as server:
        assert server.http.get("/health/ready").status_code == 200
