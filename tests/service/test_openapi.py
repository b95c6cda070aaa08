import json
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ServerProcess


def test_predict_shows_the_flower_schema(app):
    description = app.http.get("/openapi.json").json()
    body = description["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["anyOf"][0] == {"$ref": "#/components/schemas/Flower"}
    assert len(description["components"]["schemas"]["Flower"]["required"]) == 4


def test_every_json_body_has_examples_that_succeed(isolated_app):
    for template, operations in isolated_app.http.get("/openapi.json").json()["paths"].items():
        contents = operations.get("post", {}).get("requestBody", {}).get("content", {})
        assert "application/json" not in contents or contents["application/json"]["examples"], template
        for media_type, content in contents.items():
            for example in content.get("examples", {}).values():
                body = json.dumps(example["value"]) if media_type == "application/json" else example["value"]
                path = template.format(name="iris", number=1)
                isolated_app.admin.post(path, content=body, headers={"content-type": media_type}).raise_for_status()


def test_schemathesis_finds_no_server_error_or_schema_violation(registry, tmp_path, is_full_run):
    # Deleting goes last, or the other operations would only ever see 404. A short queue and limit keep training quick.
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-path-regex = "/(predict|cluster|infer|drift|evaluate|rollout)$"\n'
        'parameters = { "path.name" = "iris" }\n'
        '[[operations]]\ninclude-path-regex = "/train$"\nparameters = { "query.wait" = "false" }\n'
    )
    checks = (
        "status_code_conformance,content_type_conformance,response_schema_conformance,not_a_server_error,ignored_auth"
    )
    with ServerProcess(registry.root, "--max-waiting-jobs", 0, "--max-job-seconds", 3) as server:
        options = {
            "checks": checks,
            "seed": 1,
            "max-examples": 300 if is_full_run else 10,
            "phases": "examples,coverage,fuzzing" if is_full_run else "examples,fuzzing",
            "request-timeout": 30,
            "generation-database": "none",
            "header": f"Authorization: Bearer {server.token}",
            "suppress-health-check": "all",
        }
        command = [Path(sys.executable).with_name("st"), "run", f"{server.url}/openapi.json"]
        command += [f"--{name}={value}" for name, value in options.items()]
        for selection in "--exclude-operation-id", "--include-operation-id":
            process = subprocess.run(
                [*command, selection, "delete_model"], cwd=tmp_path, capture_output=True, text=True
            )
            assert process.returncode == 0, process.stdout[-6000:] + process.stderr
