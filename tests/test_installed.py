"""The installed command, away from the checkout. `scripts/check-install` points this at a wheel."""

import re
import subprocess
import tomllib

import onnx
import pytest

from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, ROOT, to_csv
from tests.support.processes import ServerProcess

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_package_is_installed():
    directories = [path.parent for path in ROOT.glob("*/__init__.py")]
    packages = [path.parent.relative_to(ROOT) for directory in directories for path in directory.rglob("__init__.py")]
    assert sorted(SETUPTOOLS["packages"]) == sorted(".".join(["iris_service", *path.parts]) for path in packages)


def test_every_package_is_in_the_docker_context():
    included = {line.removeprefix("!") for line in (ROOT / ".dockerignore").read_text().splitlines()}
    assert included >= set(SETUPTOOLS["package-dir"].values())


def test_installed_command_ignores_modules_in_the_working_directory(request, tmp_path):
    command, registry = request.config.getoption("command"), tmp_path / "store"
    for name in "iris_service", *SETUPTOOLS["package-dir"].values():
        (tmp_path / f"{name}.py").write_text("raise SystemExit('A module was imported from the working directory')")

    with ServerProcess(registry, command=command, cwd=tmp_path) as server:
        subprocess.run([command, "train", "--store", registry], cwd=tmp_path, check=True, capture_output=True)
        assert server.admin.post("/train").json()["result"]["version"] == 3
        assert server.http.post("/predict", json=FLOWER).json()["label"] == "setosa"
        assert len(server.http.post("/predict", content=to_csv(FLOWERS)).json()["predictions"]) == 150
        assert "Plotly" in server.admin.get("/models/iris/versions/3/report").text
        for page in "/", "/docs":
            assets = re.findall(r'(?:src|href)="([\w/.-]+\.(?:js|css))"', server.http.get(page).text)
            assert {server.http.get(asset).status_code for asset in assets} == {200}
        web_directory = ROOT / "service/web"
        for path in web_directory.rglob("*.js"):
            assert server.http.get(f"/static/{path.relative_to(web_directory)}").content == path.read_bytes()


def test_missing_extras_name_their_install_commands(request, registry, s3_location, tmp_path):
    if request.config.getoption("extras"):
        pytest.skip("scripts/check-install runs this without the extras")
    command = request.config.getoption("command")
    for extra, arguments in [
        ("s3", ["models", "--store", s3_location]),
        ("onnx", ["export", "--format", "onnx", "--out", "iris.onnx", "--store", registry.root]),
    ]:
        process = subprocess.run([command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (process.returncode, process.stderr.rpartition(": ")[2]) == (1, f"pip install 'iris-service[{extra}]'\n")
    with ServerProcess(registry.root, command=command, cwd=tmp_path) as server:
        response = server.admin.get("/models/iris/versions/1/artifact?format=onnx")
        assert_error_response(response, "missing_extra", "pip install 'iris-service[onnx]'")


def test_extras_serve_from_a_bucket_and_export_onnx(request, s3_location, tmp_path):
    if not request.config.getoption("extras"):
        pytest.skip("--command has no extras")
    with ServerProcess(s3_location, command=request.config.getoption("command"), cwd=tmp_path) as server:
        assert server.http.post("/predict", json=FLOWER).json()["label"] == "setosa"
        model = onnx.load_from_string(server.admin.get("/models/iris/versions/1/artifact?format=onnx").content)
        assert [tensor.name for tensor in model.graph.input] == list(FLOWER)
