"""Starts a server, and runs `peer.py` against it on MLServer's Python. `scripts/check-mlserver` calls this."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.processes import ENVIRONMENT, install_peer
from iris_service.training.publish import publish_version
from tests.support.data import LocalRegistry, fit_model
from tests.support.mixed import CHURN_TABLE, MIXED_TYPES, REVENUE_TABLE
from tests.support.processes import ServerProcess

REQUESTS_PATH = Path(__file__).with_name("requests.jsonl")


def fit_segments():
    return fit_model(CHURN_TABLE[list(MIXED_TYPES)], "segments", task="cluster", k=3)


def run_check():
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", help="A Python that has MLServer")
    parser.add_argument("--record", action="store_true", help=f"Rewrite {REQUESTS_PATH.name}")
    arguments = parser.parse_args()
    python = arguments.python or install_peer("mlserver")
    versions = {
        "churn": fit_model(CHURN_TABLE, "churn"),
        "revenue": fit_model(REVENUE_TABLE, "revenue", target="revenue"),
        "segments": fit_segments(),
    }
    with tempfile.TemporaryDirectory() as directory:
        registry = LocalRegistry(Path(directory))
        for name, version in versions.items():
            publish_version(registry, name, version, "auto")
        with ServerProcess(directory) as server:
            command = [python, "-B", Path(__file__).with_name("peer.py"), server.url]
            requests = subprocess.check_output(command, env=ENVIRONMENT)
    if arguments.record:
        REQUESTS_PATH.write_bytes(requests)
    print(
        f"MLServer's codec agrees with CSV on {len(requests.splitlines())} requests to each of {len(versions)} models."
    )


if __name__ == "__main__":
    run_check()
