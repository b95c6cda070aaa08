import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.assertions import wait_until
from tests.support.data import FLOWER, FLOWERS, to_csv
from tests.support.load import generate_load
from tests.support.processes import ServerProcess


def test_mixed_load_with_retraining_has_no_errors_or_leaks(registry, is_full_run):
    seconds = 600 if is_full_run else 12
    table, rows = to_csv(FLOWERS), FLOWERS.iloc[:, :4].to_numpy()
    large_table = table + table.partition(b"\n")[2] * 400
    tensor = {"name": "x", "shape": [150, 4], "datatype": "FP64", "data": rows.tolist()}
    with ServerProcess(registry.root) as server:
        http, admin = server.http, server.admin
        scoring_calls = [
            (200, lambda: http.post("/cluster", json=rows.tolist())),
            (200, lambda: http.post("/predict", content=table, headers={"accept": "text/csv"})),
            (200, lambda: http.post("/predict?version=1", content=large_table)),
            (200, lambda: http.post("/v2/models/iris/infer", json={"inputs": [tensor]})),
            (422, lambda: http.post("/predict", json=FLOWER | {str(time.time()): 1, "petal_width": None})),
            (200, lambda: http.get("/metrics", headers={"connection": "close"})),
        ]
        training_calls = [
            (201, lambda: admin.post("/train?promote=always", content=table)),
            (200, lambda: admin.get("/jobs")),
            (200, lambda: admin.put("/models/iris/rollout", json={"version": 1, "share": 0.5})),
            (200, lambda: admin.get("/models/iris/drift")),
            (200, lambda: admin.post("/models/iris/evaluate", content=table)),
            (200, lambda: admin.put("/models/iris/rollout", json={"version": 1, "shadow": True})),
            (200, lambda: admin.post("/models/iris/drift", content=large_table)),
        ]

        def repeat_calls(calls, deadline):
            failures = Counter()
            while time.monotonic() < deadline:
                failures.update(call().status_code != status for status, call in calls)
            return failures

        def run_period():
            """Return request counts by whether they failed, and the idle server's memory and open file count."""
            deadline = time.monotonic() + seconds / 4
            with generate_load(server.url, threads=2) as single_row_outcomes, ThreadPoolExecutor() as pool:
                failures = sum(pool.map(repeat_calls, [scoring_calls, training_calls], [deadline] * 2), Counter())
            failures.update({False: single_row_outcomes.pop(200), True: single_row_outcomes.total()})
            processes = server.list_process_tree()
            return (
                failures,
                sum(process.memory_info().rss for process in processes) / 2**20,
                sum(process.num_fds() for process in processes),
            )

        # Start every scoring subprocess first, or a late one would count as a leak. The last rollout is a shadow.
        for status, call in training_calls + scoring_calls:
            assert call().status_code == status
        wait_until(lambda: admin.get("/models/iris/rollout").json()["compared_rows"])
        period_failures, memory_mib, open_file_counts = zip(*[run_period() for _ in range(4)], strict=True)
    total = sum(period_failures, Counter())
    print(
        f"\n{total.total():,} requests, {registry.get_live_version('iris') - 1} retrains; "
        f"MiB {np.round(memory_mib)}, open files {open_file_counts}"
    )
    assert total[True] == 0
    assert memory_mib[-1] < 1.2 * max(memory_mib[:2])
    assert open_file_counts[-1] <= open_file_counts[0] + 5
