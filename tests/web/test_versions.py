"""Versions and Monitor."""

import re

from playwright.sync_api import expect

from tests.support.browser import NARROW_VIEWPORT, HeldReplies, assert_message, fail_requests, get_button, open_page
from tests.support.data import FLOWER, FLOWERS, to_csv


def promote_version(server, version):
    server.admin.post("/models/iris/promote", json={"version": version}).raise_for_status()


def assert_live_version(page, version):
    expect(page.locator("#live")).to_have_text(f"version {version} is live")
    expect(page.locator("#versions .live strong").first).to_have_text(f"Version {version}")
    expect(page.locator("#answer:not(.stale)")).to_contain_text(f"from version {version}")


def test_page_follows_a_change_made_elsewhere(page, versioned_server):
    open_page(page, versioned_server)
    get_button(page, "Promote, version 2").click()
    expect(page.locator("#versions [role=status]")).to_have_text("Promoted version 2.")
    field = page.get_by_label("petal_length (cm)", exact=True)
    field.fill("1.5")
    promote_version(versioned_server, 3)
    assert_live_version(page, 3)
    expect(page.locator("#versions .notice")).to_have_count(0)
    expect(field).to_be_focused()
    expect(field).to_have_value("1.5")
    get_button(page, "Roll back").click()
    assert_live_version(page, 2)


def test_double_click_and_held_key_roll_back_once(page, versioned_server):
    for version in 2, 3, 1, 2:
        promote_version(versioned_server, version)
    open_page(page, versioned_server)
    button = get_button(page, "Roll back")
    button.dblclick(delay=100)
    expect(button).to_be_enabled()
    assert_live_version(page, 1)
    button.focus()
    page.keyboard.down("Enter")
    assert_live_version(page, 3)
    expect(button).to_be_enabled()
    page.keyboard.down("Enter")  # Without an `up`, this is a repeat.
    expect(button).to_be_enabled()
    assert versioned_server.http.get("/models/iris").json()["live"] == 3


def test_poll_from_before_a_promotion_is_discarded(page, versioned_server):
    open_page(page, versioned_server)
    assert_live_version(page, 1)
    held = HeldReplies(page, "/models$", max_count=1)
    held.wait_for_count(1)
    get_button(page, "Promote, version 2").click()
    assert_live_version(page, 2)
    held.release_all()
    assert page.locator("#live").inner_text() == "version 2 is live"


def test_failed_actions_name_their_remedy(page, versioned_server):
    open_page(page, versioned_server, token="")
    error = page.locator("#versions .error")
    get_button(page, "Promote, version 2").click()
    assert_message(error, "administration token under Token")
    error.get_by_role("link").click()
    page.keyboard.insert_text(versioned_server.token)
    expect(error).to_have_count(0)
    get_button(page, "Roll back").click()
    assert_message(error, "press Promote")
    fail_requests(page, "/promote", 502)
    get_button(page, "Promote, version 2").click()
    assert_message(error, "status 502")
    assert_live_version(page, 1)


def test_report_curves_and_details_at_a_narrow_width(page, versioned_server):
    page.set_viewport_size(dict(NARROW_VIEWPORT))
    open_page(page, versioned_server)
    for name in "Promote, version 3", "Report, version 3":
        box = get_button(page, name).bounding_box()
        assert 0 <= box["x"] <= NARROW_VIEWPORT["width"] - box["width"]
    get_button(page, "Details, version 3").click()
    assert_message(page.locator("#versions .details"), "Accuracy", "Go live is never", "press Promote")
    page.get_by_text("Learning curves").click()
    page.get_by_role("checkbox", name="version 2").uncheck()
    expect(page.locator("#curves .legendtext")).to_have_text(["version 3", "version 1"])
    with page.expect_popup() as report:
        get_button(page, "Report, version 2").click()
    expect(report.value.locator(".js-plotly-plot").first).to_be_visible()


def test_damaged_live_version_can_be_replaced(page, versioned_server, registry):
    registry.get_archive_path("iris", 1).unlink()
    open_page(page, versioned_server)
    assert_message(page.locator("#page-message"), "Promote")
    expect(page.locator("#try")).to_have_count(0)
    get_button(page, "Promote, version 2").click()
    assert_live_version(page, 2)
    expect(page.locator("#page-message .notice")).to_have_count(0)


def test_traffic_is_compared_with_training(page, versioned_server):
    open_page(page, versioned_server)
    expect(page.locator("#traffic")).to_contain_text("takes 50 rows and there are 0")
    versioned_server.http.post("/predict", content=to_csv(FLOWERS.assign(sepal_width=FLOWERS.sepal_width + 1)))
    expect(page.locator("#traffic")).to_contain_text("There is drift in 'sepal_width'")
    expect(page.locator("#traffic .histogram")).to_have_count(5)
    bins = versioned_server.admin.get("/models/iris/drift").json()["features"]["sepal_width"]["bins"]
    expect(page.locator("#traffic .histogram").first.locator(".number")).to_have_text(
        [
            f"{entry['training']:.1%} → {entry['observed']:.1%}"
            for entry in bins
            if entry["training"] or entry["observed"]
        ]
    )
    fail_requests(page, "/drift", 504)
    expect(page.locator("#traffic").get_by_text("Out of date")).to_be_visible()
    page.unroute_all()
    expect(page.locator("#monitor .stale, #monitor .error")).to_have_count(0)

    held = HeldReplies(page, "iris/drift", max_count=1)
    page.get_by_label("Period").select_option("this hour")
    held.wait_for_count(1)
    page.get_by_label("Model", exact=True).select_option("churn")
    expect(page.locator("#traffic")).to_contain_text("there are 0")
    held.release_all()
    assert page.locator("#traffic .histogram").count() == 0


def test_shadow_then_canary_then_promotion(page, versioned_server):
    open_page(page, versioned_server)
    page.get_by_label("Candidate").select_option("version 2")
    get_button(page, "Start").click()
    expect(page.locator("#live")).to_have_text("version 1 is live, and version 2 is a shadow")
    for _ in range(3):
        versioned_server.http.post("/predict", json=FLOWER)
    expect(page.locator("#rollout td")).to_have_text(["1 (live)", "3", "0", "2", "3", "0"])
    expect(page.locator("#rollout .figures")).to_contain_text(re.compile(r"100.0%\s*on 3 rows"))

    page.get_by_label("Mode", exact=True).select_option("canary")
    page.get_by_label("Share (%)").fill("120")
    get_button(page, "Change").click()
    assert_message(page.locator("#rollout .error"), "Share must be")
    page.get_by_label("Share (%)").fill("12,5")
    get_button(page, "Change").click()
    expect(page.locator("#live")).to_contain_text("version 2 is a canary for 12.5% of requests")
    assert versioned_server.admin.get("/models/iris/rollout").json()["share"] == 0.125
    get_button(page, "Promote version 2").click()
    assert_live_version(page, 2)
    expect(page.locator("#rollout-status")).to_have_count(0)


def test_rollout_that_started_elsewhere_can_be_stopped(page, versioned_server):
    open_page(page, versioned_server)
    expect(get_button(page, "Start")).to_be_visible()
    versioned_server.admin.put("/models/iris/rollout", json={"version": 2, "share": 0.07})
    expect(page.get_by_label("Share (%)")).to_have_value("7")
    held = HeldReplies(page, "/rollout", max_count=1)
    held.wait_for_count(1)
    get_button(page, "Stop").click()
    expect(page.locator("#live")).to_have_text("version 1 is live")
    held.release_all()
    assert page.locator("#rollout-status").count() == 0
    assert versioned_server.admin.get("/models/iris/rollout").json()["version"] is None
