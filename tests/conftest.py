import os

import pytest
from hypothesis import settings

import iris_service.cli  # noqa: F401  # Limits BLAS threads as the command does, before NumPy is imported.
from iris_service.training.publish import publish_version
from tests.support.data import LocalRegistry, fit_model
from tests.support.in_process import start_app
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE
from tests.support.processes import COMMAND, ServerProcess
from tests.support.s3 import MINIO, S3Server

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.register_profile("full", settings.get_profile("quick"), max_examples=3000)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Run the soak and fuzz tests at full length")
    parser.addoption("--command", default=COMMAND, help="The iris-service that test_installed.py tests")
    parser.addoption("--extras", default="[onnx,s3]", help="The extras that --command has, or nothing")


def pytest_configure(config):
    settings.load_profile("full" if config.getoption("full") else "quick")
    for name in [name for name in os.environ if name.startswith(("AWS_", "IRIS_", "PORT"))]:
        del os.environ[name]
    if hasattr(config, "workerinput"):
        # Linux shares the cores equally between sessions, so one xdist worker's load cannot starve the other's
        # low-priority jobs and shadows.
        os.setsid()


@pytest.fixture(scope="session")
def is_full_run(request):
    return request.config.getoption("full")


@pytest.fixture(scope="session")
def tuned_version():
    return fit_model()


@pytest.fixture(scope="session")
def classic_version():
    return fit_model(recipe="classic")


@pytest.fixture(scope="session")
def churn_version():
    return fit_model(CHURN_TABLE, "churn")


@pytest.fixture(scope="session")
def revenue_version():
    return fit_model(REVENUE_TABLE, "revenue", target="revenue")


@pytest.fixture
def registry(tmp_path, tuned_version):
    """Version 1 of iris is live."""
    registry = LocalRegistry(tmp_path / "store")
    publish_version(registry, "iris", tuned_version, "auto")
    return registry


@pytest.fixture(scope="module")
def shared_registry(tmp_path_factory, tuned_version, classic_version):
    """Shared by a module's tests. Version 1 of iris is tuned and live, and version 2 is classic."""
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    publish_version(registry, "iris", tuned_version, "auto")
    publish_version(registry, "iris", classic_version, "never")
    return registry


@pytest.fixture(scope="module")
def app(shared_registry):
    with start_app(shared_registry) as app:
        yield app


@pytest.fixture
def isolated_app(registry):
    with start_app(registry) as app:
        yield app


@pytest.fixture(scope="module")
def server(shared_registry):
    with ServerProcess(shared_registry.root) as server:
        yield server


@pytest.fixture
def isolated_server(registry):
    with ServerProcess(registry.root) as server:
        yield server


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    if not MINIO:
        pytest.skip("minio is not installed")
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_location(s3_server, monkeypatch):
    """An empty store. This process and its children have the variables that open it."""
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return s3_server.create_location()
