"""Assertions and waits."""

import re
import time
from contextlib import suppress

from tests.support.data import ROOT

_STATUS_TABLE = (ROOT / "docs/api.md").read_text().partition("| Status | Code |")[2]
DOCUMENTED_STATUSES = {
    code: int(status)
    for status, codes in re.findall(r"(?m)^\| (\d+) \| (.*?) \|", _STATUS_TABLE)
    for code in re.findall(r"`(\w+)`", codes)
}


def assert_error_response(response, code, mentions="", **first_detail):
    """Check an error's shape, its code and documented status, and the `field` or `row` of its first detail.

    `mentions` is for a cause that has no code or field of its own, such as the name of a limit.
    """
    assert response.status_code == DOCUMENTED_STATUSES[code], response.text[:500]
    assert response.headers["content-type"] == "application/json"
    error = response.json()
    assert error.keys() == {"error", "code", "details"}
    assert error["code"] == code
    assert len(error["details"]) <= 20
    assert mentions in error["error"]
    assert {key: error["details"][0][key] for key in first_detail} == first_detail
    return error


def wait_until(condition, timeout=60):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)
    return result


def wait_until_equal(get_value, expected):
    """For a value that the server updates after it has responded. A failure shows the last value."""
    value = None

    def is_equal():
        nonlocal value
        return (value := get_value()) == expected

    with suppress(AssertionError):
        wait_until(is_equal)
    assert value == expected, f"{value!r} != {expected!r}"
