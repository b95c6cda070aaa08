import threading

import pytest

from iris_service.core.threads import map_in_threads


def generate_then_fail(count):
    yield from range(count)
    raise OSError("read failed")


@pytest.mark.parametrize("thread_count", [1, 2, 4])
@pytest.mark.parametrize(("count", "error_type"), [(2, OSError), (3, ZeroDivisionError)])
def test_results_and_the_first_error_are_those_of_map(thread_count, count, error_type):
    results = map_in_threads(lambda item: 2 / (2 - item), generate_then_fail(count), thread_count)
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(error_type):
        next(results)


def test_items_run_concurrently_and_are_read_only_a_little_ahead():
    barrier, items = threading.Barrier(2, timeout=30), iter(range(100))
    results = map_in_threads(lambda item: (item < 2 and barrier.wait(), item)[1], items, 2)
    assert (next(results), next(items)) == (0, 3)
    assert list(results) == [1, 2, *range(4, 100)]
