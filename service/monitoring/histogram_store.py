"""The drift histograms of a server's traffic, by version and by hour. Its workers share one SQLite database."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple
lazy import sqlite3

import numpy as np

from iris_service.core.arrays import IntArray
from iris_service.service.loaded_model import LoadedModel, VersionKey
from iris_service.service.monitoring.drift_metrics import describe_exported_columns

MAX_HOURS = 24

_HOUR_SECONDS = 3600
_MAX_BYTES = 32 * 2**20
_ALL_HOURS = -1  # The `hour` of a version's running totals, which Prometheus gets.
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = 64;
    CREATE TABLE IF NOT EXISTS histograms (
        model, version, sha256, hour, update_time, counts, columns, PRIMARY KEY (model, version, sha256, hour)
    );
"""
_HAS_KEY = "(model, version, sha256) = (?, ?, ?)"


class RecentCounts(NamedTuple):
    counts: IntArray | None
    start_time: float | None  # Of the first hour that has any.


class TotalCounts(NamedTuple):
    counts: IntArray
    columns: bytes  # From `describe_exported_columns`.


class HistogramStore:
    """One thread makes every call, so waiting for another worker's transaction never blocks the event loop."""

    def __init__(
        self, path: str = ":memory:", max_bytes: int = _MAX_BYTES, get_time: Callable[[], float] = time.time
    ) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._get_time = get_time
        self._executor = ThreadPoolExecutor(1, "histogram-store")

    async def add_counts(self, counts: Mapping[LoadedModel, IntArray]) -> None:
        await self._run_in_thread(lambda: self._add_counts(counts))

    async def read_recent(self, key: VersionKey, hours: int) -> RecentCounts:
        """The sum over the current hour of the clock, and the `hours` before it."""
        first_hour = self._get_time() // _HOUR_SECONDS - hours
        query = f"SELECT hour, counts FROM histograms WHERE {_HAS_KEY} AND hour >= ? ORDER BY hour"
        rows = await self._run_in_thread(lambda: self._connection.execute(query, (*key, first_hour)).fetchall())
        if not rows:
            return RecentCounts(None, None)
        return RecentCounts(np.sum([_decode_counts(counts) for _, counts in rows], axis=0), rows[0][0] * _HOUR_SECONDS)

    async def read_totals(self) -> dict[tuple[str, int], TotalCounts]:
        """By model and version number."""
        query = "SELECT model, version, counts, columns FROM histograms WHERE hour = ? ORDER BY update_time"
        rows = await self._run_in_thread(lambda: self._connection.execute(query, [_ALL_HOURS]).fetchall())
        return {(name, number): TotalCounts(_decode_counts(counts), columns) for name, number, counts, columns in rows}

    async def close(self) -> None:
        if "_connection" in vars(self):
            await self._run_in_thread(self._connection.close)
        self._executor.shutdown()

    async def _run_in_thread[Result](self, function: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function)

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path)
        connection.executescript(_SCHEMA)
        return connection

    def _add_counts(self, counts_by_model: Mapping[LoadedModel, IntArray]) -> None:
        now, has_grown = self._get_time(), False
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            for model, counts in counts_by_model.items():
                for hour in _ALL_HOURS, int(now // _HOUR_SECONDS):
                    query = f"SELECT counts, columns FROM histograms WHERE {_HAS_KEY} AND hour = ?"
                    if row := connection.execute(query, (*model.key, hour)).fetchone():
                        total, columns = counts + _decode_counts(row[0]), row[1]
                    else:
                        total, columns = counts, describe_exported_columns(model.version) if hour == _ALL_HOURS else b""
                        has_grown = True
                    values = *model.key, hour, now, total.tobytes(), columns
                    connection.execute("REPLACE INTO histograms VALUES (?, ?, ?, ?, ?, ?, ?)", values)
            if has_grown:
                self._evict_rows(expiry_time=now - (MAX_HOURS + 1) * _HOUR_SECONDS)

    def _evict_rows(self, expiry_time: float) -> None:
        """Delete those that have expired, and the least recently updated past the size limit."""
        self._connection.execute(
            """DELETE FROM histograms WHERE rowid IN (
                SELECT rowid FROM (
                    SELECT rowid, update_time, sum(length(counts) + length(columns))
                        OVER (ORDER BY update_time DESC, hour) AS total_bytes
                    FROM histograms
                ) WHERE update_time < ? OR total_bytes > ?
            )""",
            (expiry_time, self._max_bytes),
        )


def _decode_counts(content: bytes) -> IntArray:
    return np.frombuffer(content, np.int64)
