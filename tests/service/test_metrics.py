from prometheus_client import CollectorRegistry, Histogram, generate_latest

from iris_service.service.monitoring import metrics


def test_durations_render_as_a_histogram_would():
    durations, registry = [2**-12, 0.25, 0.5, 1, 60, 100], CollectorRegistry()
    buckets = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60
    histogram = Histogram("iris_request_seconds", "Request duration", ["route"], buckets=buckets, registry=registry)
    for seconds in durations:
        histogram.labels("/example").observe(seconds)
    metrics.record_requests("/example", 200, durations[:2])
    metrics.record_requests("/example", 422, durations[2:])
    assert set(generate_latest(registry).splitlines()) <= set(metrics.render_metrics({}, [], []).splitlines())
