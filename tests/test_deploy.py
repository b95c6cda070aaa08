import os
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.support.data import ROOT, LocalRegistry
from tests.support.processes import COMMAND, ServerProcess, create_environment
from tests.support.s3 import TOKEN

KUBERNETES = ROOT / "deploy/kubernetes"


def validate_manifests(text):
    resources = list(yaml.safe_load_all(text))
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    return {resource["kind"]: resource for resource in resources}


def load_spec(filename):
    return yaml.safe_load((KUBERNETES / filename).read_text())["spec"]


def load_container(filename):
    [container] = load_spec(filename)["template"]["spec"]["containers"]
    return container


def test_manifests_match_the_kubernetes_schemas():
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    text = "---\n".join((KUBERNETES / name).read_text() for name in names)
    assert validate_manifests(text).keys() == {
        "Deployment",
        "Service",
        "HorizontalPodAutoscaler",
        "PersistentVolumeClaim",
        "Job",
    }
    with pytest.raises(kubernetes_validate.ValidationError):
        validate_manifests(text.replace("readinessProbe", "readynessProbe"))


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_kustomize_builds_the_token_secret(tmp_path):
    shutil.copytree(KUBERNETES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "token.env").write_text("IRIS_TOKEN=sesame\n")
    resources = validate_manifests(subprocess.check_output(["kubectl", "kustomize", tmp_path]))
    assert list(resources["Secret"]["data"]) == ["IRIS_TOKEN"]


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_s3_overlay_has_no_persistent_volume_and_its_container_serves(tmp_path, s3_location):
    shutil.copytree(ROOT / "deploy", tmp_path, dirs_exist_ok=True)
    (tmp_path / "kubernetes/token.env").write_text(f"IRIS_TOKEN={TOKEN}\n")
    (tmp_path / "kubernetes-s3/store.env").write_text(f"IRIS_STORE={s3_location}\n")
    text = subprocess.check_output(["kubectl", "kustomize", tmp_path / "kubernetes-s3"])
    resources = validate_manifests(text)
    assert resources.keys() == {"Deployment", "Service", "HorizontalPodAutoscaler", "Secret"}
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    [container], [volume] = pod["containers"], pod["volumes"]
    assert "emptyDir" in volume
    assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": "/tmp"}]
    secret_names = {item["metadata"]["name"] for item in yaml.safe_load_all(text) if item["kind"] == "Secret"}
    assert {source["secretRef"]["name"] for source in container["envFrom"]} == secret_names
    with ServerProcess(s3_location, *container["args"][1:], "--drain-seconds=0") as server:
        assert server.http.get(container["readinessProbe"]["httpGet"]["path"]).status_code == 200


def test_deployment_arguments_and_probes_work(registry):
    container = load_container("deployment.yaml")
    with ServerProcess(registry.root, *container["args"][1:], "--drain-seconds=0") as server:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert server.http.get(container[probe]["httpGet"]["path"]).status_code == 200
        assert server.admin.post("/train").status_code == 201


@pytest.mark.parametrize("filename", ["first-model.yaml", "store-owner.yaml"])
def test_finished_jobs_are_removed_so_that_a_new_image_can_be_applied(filename):
    assert load_spec(filename)["ttlSecondsAfterFinished"] <= 60


@pytest.mark.parametrize("filename", ["deployment.yaml", "first-model.yaml"])
def test_read_only_root_has_a_writable_temporary_directory(filename):
    volumes = {volume["name"]: volume for volume in load_spec(filename)["template"]["spec"]["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in load_container(filename)["volumeMounts"]}
    assert "emptyDir" in mounts["/tmp"]


def test_first_model_job_trains_only_in_an_empty_store(tmp_path):
    registry, command = LocalRegistry(tmp_path), load_container("first-model.yaml")["command"]
    variables = create_environment(IRIS_STORE=tmp_path, PATH=f"{Path(COMMAND).parent}:{os.environ['PATH']}")
    for _ in range(2):
        subprocess.run(command, env=variables, check=True, capture_output=True)
        assert registry.list_versions("iris") == [1]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing a directory's owner needs root")
def test_store_owner_job_chowns_the_volume(tmp_path):
    command = [str(tmp_path) if part == "/data" else part for part in load_container("store-owner.yaml")["command"]]
    subprocess.run(command, check=True)
    assert tmp_path.stat().st_uid == load_spec("deployment.yaml")["template"]["spec"]["securityContext"]["runAsUser"]
