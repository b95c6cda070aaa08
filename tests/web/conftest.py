import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from iris_service.training.publish import publish_version
from tests.support.processes import ServerProcess

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
TIMEOUT_MILLISECONDS = 120_000  # A job has low priority, so on busy cores it can take ten times as long.
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no browser: put chromium on PATH, or set CHROMIUM")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    """It fails the test on any script error, dialog or request to another host."""
    context, problems = browser.new_context(), []
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    local_prefixes = "http://127.0.0.1:", "file:", "blob:", "data:"
    context.on("request", lambda request: request.url.startswith(local_prefixes) or problems.append(request.url))
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("dialog", problems.append)
    yield context.new_page()
    context.close()
    assert problems == []


@pytest.fixture(scope="module")
def server(shared_registry, churn_version, revenue_version):
    """It has iris, churn and revenue."""
    for name, version in ("churn", churn_version), ("revenue", revenue_version):
        publish_version(shared_registry, name, version, "auto")
    with ServerProcess(shared_registry.root) as server:
        yield server


@pytest.fixture
def versioned_server(registry, classic_version, churn_version):
    """For one test. Of iris' three versions the first is live, and churn has one."""
    for _ in range(2):
        publish_version(registry, "iris", classic_version, "never")
    publish_version(registry, "churn", churn_version, "auto")
    with ServerProcess(registry.root) as server:
        yield server
