import sys

import pytest

from iris_service.service.memory import compute_memory_limits, read_container_mib
from iris_service.service.settings import ServerSettings
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWERS, to_csv
from tests.support.processes import ServerProcess

GIB = 2**30


@pytest.mark.parametrize(
    ("cgroups", "files", "expected_mib"),
    [
        ("0::/", {"memory.max": 4 * GIB}, 4096),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/pod/server", {"pod/memory.max": GIB, "pod/server/memory.max": "max"}, 1024),
        ("5:cpu:/a\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": 2 * GIB}, 2048),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, None),
        (None, {}, None),
    ],
    ids=["v2", "v2 unlimited", "v2 ancestor", "v1", "v1 unlimited", "no cgroups"],
)
def test_container_limit_is_read_from_cgroups(tmp_path, cgroups, files, expected_mib):
    contents = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (contents | {"proc/self/cgroup": cgroups} if cgroups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert read_container_mib(tmp_path) == expected_mib


@pytest.mark.parametrize(
    ("container_mib", "workers"), [(512, 1), (1024, 1), (1024, 2), (4096, 1), (4096, 4), (8192, 2)]
)
def test_default_limits_fit_the_container_and_use_most_of_it(container_mib, workers):
    limits = compute_memory_limits(ServerSettings(workers=workers), container_mib)
    subprocesses_mib = workers * (limits.small_scoring_mib + limits.subprocess_mib) + limits.subprocess_mib
    workers_mib = workers * (
        96 + limits.explanation_mib + limits.shadow_mib + limits.model_cache_mib + limits.buffer_bytes / 2**20
    )
    assert container_mib - 10 < subprocesses_mib + workers_mib <= container_mib


@pytest.mark.parametrize(
    ("max_memory_mib", "container_mib", "expected_mib"), [(None, None, 4096), (None, 10**6, 4096), (3000, 1024, 3000)]
)
def test_explicit_limit_takes_precedence_and_default_is_capped(max_memory_mib, container_mib, expected_mib):
    limits = compute_memory_limits(ServerSettings(max_memory_mib=max_memory_mib), container_mib)
    assert limits.subprocess_mib == expected_mib


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_small_limit_stops_large_work_and_allows_small_work(registry):
    with ServerProcess(registry.root, "--max-memory-mib", 256) as server:
        assert server.admin.post("/train").status_code == 201
        assert server.http.post("/predict", content=to_csv(FLOWERS)).status_code == 200
        assert_error_response(
            server.http.post("/predict", content=b"[%b[1,1,1,1]]" % (b"[1.1,1.1,1.1,1.1]," * 999_999)),
            "too_large",
            "max_memory_mib",
        )
