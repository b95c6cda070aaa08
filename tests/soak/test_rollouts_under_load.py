import time
from collections import Counter
from functools import partial

from iris_service.training.publish import publish_version
from tests.support.assertions import wait_until, wait_until_equal
from tests.support.data import FLOWER
from tests.support.load import generate_load, scrape_metrics
from tests.support.processes import ServerProcess

STEPS = [  # A request, and the versions that may answer once it has returned.
    ("PUT", "rollout", {"version": 2, "shadow": True}, {1}),
    ("PUT", "rollout", {"version": 2, "share": 0.5}, {1, 2}),
    ("PUT", "rollout", {"version": 2, "share": 1}, {2}),
    ("DELETE", "rollout", None, {1}),
    ("PUT", "rollout", {"version": 2, "share": 0.5}, {1, 2}),
    ("POST", "promote", {"version": 2}, {2}),
    ("PUT", "rollout", {"version": 1, "shadow": True}, {2}),
    ("POST", "rollback", {"from": 2}, {1}),
]


def count_traffic(server, version_number):
    """The version's requests in the metrics, and its rows in the drift report."""
    request_count = scrape_metrics(server.url)["iris_version_requests_total", str(version_number), "iris"]
    return request_count, server.admin.get(f"/models/iris/drift?version={version_number}").json()["rows"]


def test_rollouts_under_load_on_two_workers(registry, classic_version, is_full_run):
    publish_version(registry, "iris", classic_version, "never")
    phase, replies = None, []  # A phase is its start time, and the versions of the replies since then.

    def check_response(response, send_time):
        replies.append(response["version"])
        if (snapshot := phase) and snapshot[0] < send_time:
            snapshot[1].append(response["version"])
        return response != expected_responses[response["version"]] and "mixed"

    with ServerProcess(registry.root, "--workers", 2) as server:
        expected_responses = {
            number: server.http.post(f"/predict?version={number}", json=FLOWER, headers={"x-monitor": "false"}).json()
            for number in (1, 2)
        }
        with generate_load(server.url, threads=8, check=check_response) as outcomes:
            for method, route, body, expected_versions in STEPS * (50 if is_full_run else 3):
                phase = None
                server.admin.request(method, f"/models/iris/{route}", json=body).raise_for_status()
                phase = time.monotonic(), (versions := [])
                wait_until(lambda versions=versions: len(versions) >= 100)
                assert set(versions) == expected_versions, (method, route, body)
        assert outcomes.keys() == {200}
        reply_counts = Counter(replies)
        for number, count in reply_counts.items():
            wait_until_equal(partial(count_traffic, server, number), (count, count))
        wait_until(lambda: ("iris_shadow_requests_total", "2", "failed", "iris") in scrape_metrics(server.url))
        samples = scrape_metrics(server.url)  # The shadow's first batch has created both series.
    print(f"\n{outcomes.total():,} requests, by version {dict(reply_counts)}")
    assert samples["iris_shadow_requests_total", "2", "iris", "scored"] > 0
    assert samples["iris_shadow_requests_total", "2", "failed", "iris"] == 0
