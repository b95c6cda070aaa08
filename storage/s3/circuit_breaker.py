"""Failing fast during an outage. A stalled server would otherwise hold a thread for each request sent to it."""

import threading
import time
from collections.abc import Callable

from iris_service.core.errors import StoreUnavailableError

_PROBE_WAIT_SECONDS = 1  # From the probe's start, so most callers do not wait for a stalled probe at all.
_COOLDOWN_SECONDS = 0.25  # After a failed probe, so that queued callers do not each wait for another.


class CircuitBreaker:
    """`StoreUnavailableError` opens the circuit, and no request is then sent until `send_probe` succeeds.

    The probe has its own thread, because a caller whose request was the probe would wait for the whole timeout.
    """

    def __init__(self, send_probe: Callable[[], object]) -> None:
        self._send_probe = send_probe
        self._failure_message: str | None = None  # None while the circuit is closed.
        self._lock = threading.Lock()
        self._probe_thread: threading.Thread | None = None
        self._wait_deadline = self._cooldown_end_time = 0.0

    def send_request[Result](self, request: Callable[[], Result]) -> Result:
        if self._failure_message:
            self._wait_for_probe()
            if message := self._failure_message:
                raise StoreUnavailableError(message)
        try:
            return request()
        except StoreUnavailableError as error:
            self._failure_message = str(error)
            raise

    def _wait_for_probe(self) -> None:
        with self._lock:
            thread = self._probe_thread
            if not thread or (not thread.is_alive() and time.monotonic() >= self._cooldown_end_time):
                thread = threading.Thread(target=self._run_probe, name="store-probe", daemon=True)
                thread.start()
                self._probe_thread, self._wait_deadline = thread, time.monotonic() + _PROBE_WAIT_SECONDS
        thread.join(self._wait_deadline - time.monotonic())

    def _run_probe(self) -> None:
        try:
            self._send_probe()
        except StoreUnavailableError as error:
            self._failure_message = str(error)
            self._cooldown_end_time = time.monotonic() + _COOLDOWN_SECONDS
        else:
            self._failure_message = None
