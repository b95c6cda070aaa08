"""Driving the web page: uploads, and requests that are held or fail."""

import re

from playwright.sync_api import expect

from tests.support.assertions import wait_until
from tests.support.data import to_csv

MARKUP = "<img src=x onerror=alert(1)></script><a href='//x'>'"
NARROW_VIEWPORT = frozendict(width=390, height=800)
# What a message must not hold: a flag, a command, a route, a header, a regular expression or a setting's own name.
_API_TERM = re.compile(r"--\w|`|iris-service|POST |/docs|Bearer|\[a-z|\bset [a-z]|\b(date|missing|max)_\w")


def open_page(page, server, model=None, token=None):
    """`token` defaults to the administration token."""
    page.goto(f"{server.url}/?model={model}" if model else server.url)
    if token != "":
        page.get_by_label("Token").fill(token or server.token)
        expect(page.locator("#token-status")).not_to_be_empty()


def choose_file(page, section, table, name="table.csv"):
    content = table if isinstance(table, bytes) else to_csv(table)
    page.locator(f"#{section}-file").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def assert_message(locator, *fragments):
    """The message has each of `fragments`, and names nothing that the page lacks."""
    for fragment in fragments:
        expect(locator).to_contain_text(fragment)
    assert not _API_TERM.search(text := locator.inner_text()), text


def assert_fits_viewport(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def fail_requests(page, pattern, status=None):
    """Until `page.unroute_all`. A `status` is answered as a proxy would, and without one the connection is lost."""
    page.route(
        re.compile(pattern),
        lambda route: route.fulfill(status=status, body="<h1>Bad gateway</h1>") if status else route.abort(),
    )


class HeldReplies:
    """The server answers each matching request at once, and the page gets the reply only when it is released."""

    def __init__(self, page, pattern, max_count=None):
        self._page = page
        self.replies = []
        page.route(re.compile(pattern), lambda route: self.replies.append((route, route.fetch())), times=max_count)

    def wait_for_count(self, count):
        wait_until(lambda: self._page.evaluate("true") and len(self.replies) >= count)  # Handlers run during a call.

    def release_all(self):
        """Newest first, so that they arrive out of order. It returns once the page has had them."""
        for route, response in reversed(self.replies):
            route.fulfill(response=response)
        self.replies.clear()
        self._page.unroute_all(behavior="ignoreErrors")
        self._page.evaluate("fetch('health/live').then(() => new Promise(requestAnimationFrame))")
