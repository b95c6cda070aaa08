"""Background load, and reading the metrics."""

import threading
import time
from collections import Counter
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.assertions import wait_until
from tests.support.data import FLOWER


@contextmanager
def generate_load(url, threads=4, max_seconds=900, check=lambda response, send_time: None):
    """Send predictions continuously, and count their statuses, transport errors, and any true result of `check`."""
    outcomes = Counter()
    stop_event = threading.Event()
    lock = threading.Lock()
    deadline = time.monotonic() + max_seconds

    def send_requests():
        with httpx.Client(base_url=url, timeout=30) as client:
            while not stop_event.is_set() and time.monotonic() < deadline:
                send_time = time.monotonic()
                try:
                    response = client.post("/predict", json=FLOWER)
                    outcome = (response.is_success and check(response.json(), send_time)) or response.status_code
                except httpx.TransportError as error:
                    outcome = type(error).__name__
                with lock:
                    outcomes[outcome] += 1
                if outcome == "ConnectError":  # Refusals are immediate, so retrying would occupy a core.
                    return

    senders = [threading.Thread(target=send_requests) for _ in range(threads)]
    for sender in senders:
        sender.start()
    try:
        wait_until(outcomes.total)
        yield outcomes
    finally:
        stop_event.set()
        for sender in senders:
            sender.join()


def scrape_metrics(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", verify=False, timeout=60).text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }
