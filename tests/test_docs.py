"""Each page's `sh` and `python` blocks run in order, against a new server.

A `json` or `text` block is what the block before it must print, or part of it. A `shell` block is not run.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from iris_service.core.errors import ERROR_TYPES
from iris_service.service.http.statuses import STATUS_BY_CODE
from iris_service.service.settings import ServerSettings
from iris_service.training.settings import TrainingSettings
from tests.support.assertions import DOCUMENTED_STATUSES
from tests.support.data import ROOT
from tests.support.processes import create_environment

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(sh|python|json|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def truncate_to_example(actual, example):
    """Reduce `actual` to the keys and the digits that `example` shows."""
    if isinstance(example, dict):
        return {name: truncate_to_example(actual[name], value) for name, value in example.items()}
    if isinstance(example, list):
        return [truncate_to_example(*pair) for pair in zip(actual, example, strict=True)]
    return round(actual, len(repr(example).partition(".")[2])) if isinstance(example, float) else actual


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(PAGES[page])], ids=lambda page: page.name)
def test_examples_run(page, isolated_server, tmp_path):
    if "jq -e" in PAGES[page] and not shutil.which("jq"):
        pytest.skip("jq is not installed")
    (tmp_path / "training").symlink_to(ROOT / "training")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    path = f"{Path(sys.executable).parent}:{create_environment()['PATH']}"
    variables = create_environment(
        PATH=path, IRIS_STORE=isolated_server.store_directory, IRIS_TOKEN=isolated_server.token
    )
    output = None
    for language, text in BLOCK.findall(PAGES[page]):
        if language == "json":
            assert truncate_to_example(json.loads(output), json.loads(text)) == json.loads(text)
        elif language == "text":
            assert [line for line in text.splitlines() if line not in output] == []
        else:
            command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            code = text.replace("127.0.0.1:8000", f"127.0.0.1:{isolated_server.port}")
            process = subprocess.run([*command, code], cwd=tmp_path, env=variables, capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            output = process.stdout


def test_every_error_code_is_documented_with_its_status():
    assert {code: STATUS_BY_CODE[code] for code in ERROR_TYPES} == DOCUMENTED_STATUSES


def test_every_setting_is_documented():
    names = [*TrainingSettings.model_fields, *ServerSettings.model_fields]
    assert [name for name in names if not any(f"`{name}`" in text for text in PAGES.values())] == []


def test_relative_links_resolve():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in PAGES[target].lower(), (page, anchor)
