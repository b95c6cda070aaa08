"""Thread pools."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_THREADS = 4  # Each thread reserves memory.


def get_thread_count() -> int:
    """For k-means, Polars and the commands' scoring. It respects the process's CPU affinity."""
    return min(_MAX_THREADS, os.process_cpu_count() or 1)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Iterator[R]:
    """As `map`, with the same results and the same first error. It reads up to `thread_count` items ahead.

    `Executor.map` would raise an error from `items` before the results and errors of earlier items.
    """
    if thread_count == 1:
        yield from map(function, items)
        return
    futures: deque[Future[R]] = deque()
    iterator = iter(items)
    with ThreadPoolExecutor(thread_count) as pool:
        while True:
            try:
                futures.append(pool.submit(function, next(iterator)))
            except Exception as error:
                yield from (future.result() for future in futures)
                if isinstance(error, StopIteration):
                    return
                raise
            if len(futures) > thread_count:
                yield futures.popleft().result()
