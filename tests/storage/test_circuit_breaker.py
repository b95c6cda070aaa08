"""When the circuit breaker sends requests and probes."""

from unittest.mock import Mock

import pytest

from iris_service.core.errors import ConflictError, StoreUnavailableError
from iris_service.storage.s3 import circuit_breaker
from iris_service.storage.s3.circuit_breaker import CircuitBreaker


def create_open_breaker(send_probe):
    breaker = CircuitBreaker(send_probe)
    with pytest.raises(StoreUnavailableError):
        breaker.send_request(Mock(side_effect=StoreUnavailableError("first cause")))
    return breaker


@pytest.fixture(autouse=True)
def long_probe_wait(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "_PROBE_WAIT_SECONDS", 60)


def test_request_after_an_outage_succeeds_and_closes_the_circuit():
    send_probe = Mock()
    breaker = create_open_breaker(send_probe)
    assert [breaker.send_request(lambda: 1), breaker.send_request(lambda: 2)] == [1, 2]
    assert send_probe.call_count == 1


@pytest.mark.parametrize(("cooldown_seconds", "expected_probe_count"), [(60, 1), (0, 3)])
def test_failed_probe_answers_callers_until_its_cooldown_ends(monkeypatch, cooldown_seconds, expected_probe_count):
    monkeypatch.setattr(circuit_breaker, "_COOLDOWN_SECONDS", cooldown_seconds)
    send_probe, request = Mock(side_effect=StoreUnavailableError("latest cause")), Mock()
    breaker = create_open_breaker(send_probe)
    for _ in range(3):
        with pytest.raises(StoreUnavailableError, match="latest cause"):
            breaker.send_request(request)
    assert (send_probe.call_count, request.call_count) == (expected_probe_count, 0)


def test_other_errors_leave_the_circuit_closed():
    send_probe = Mock()
    breaker = CircuitBreaker(send_probe)
    with pytest.raises(ConflictError):
        breaker.send_request(Mock(side_effect=ConflictError("conflict")))
    assert (breaker.send_request(lambda: 1), send_probe.call_count) == (1, 0)
