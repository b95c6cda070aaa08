"""Train: the preview, the job and its outcome."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.browser import HeldReplies, assert_message, choose_file, fail_requests, get_button, open_page
from tests.support.data import FLOWERS, LONG_RUNNING_SETTINGS, to_csv
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE
from tests.support.processes import ServerProcess

SWAPPED_FLOWERS = FLOWERS.replace({"versicolor": "virginica", "virginica": "versicolor"})


def get_column_row(page, name):
    return page.locator("#columns tbody tr").filter(has=page.get_by_role("rowheader", name=name, exact=True))


def wait_for_preview(page):
    expect(page.locator("#preview:not(.stale)")).to_be_visible()


def test_first_model_from_a_table(page, tmp_path):
    table = REVENUE_TABLE.assign(**{"id": range(600), "visits, 2024": [1, 2, 3] * 200, "note, 2024": [0.5, 1.5] * 300})
    with ServerProcess(tmp_path / "store", "--no-bootstrap") as server:
        open_page(page, server, token="")
        expect(page.locator("#page-message")).to_contain_text("no model yet")
        choose_file(page, "train", table, "Café sales (2).csv")
        assert_message(page.locator("#train .notice"), "To see its columns and train")
        page.get_by_label("Token").fill(server.token)
        assert_message(page.locator("#train .error"), "or another column: set Target, or set Task to cluster")
        expect(page.get_by_role("region", name="The first rows").locator("tbody tr")).to_have_count(5)
        expect(get_column_row(page, "age")).to_contain_text(f"{table.age.isna().mean():.1%}")
        expect(get_column_row(page, "id")).to_contain_text("ignored: it is an identifier")
        expect(page.get_by_label("Type of joined")).to_have_value("datetime")

        page.get_by_label("Target").select_option("revenue")
        page.get_by_label("Type of visits, 2024").select_option("category")
        page.get_by_label("Use note, 2024").uncheck()
        page.get_by_label("Use zip").uncheck()
        expect(get_column_row(page, "zip")).to_contain_text("ignored: Use is unticked")
        expect(page.get_by_label("Task")).to_have_value("regression (inferred)")
        get_button(page, "Train").click()

        expect(page.locator("#outcome h3").first).to_have_text("Version 1 of cafe-sales-2 is live")
        version = server.http.get("/models/cafe-sales-2/versions/1").json()
        types = {"age": "number", "spend": "number", "plan": "category", "member": "boolean", "joined": "datetime"}
        assert version["data"]["types"] == types | {"visits, 2024": "category"}
        test, baseline, importance = map(version["metrics"].get, ["test", "baseline", "importance"])
        figures = page.locator("#outcome .figures > div").first.locator("> *")
        expect(figures).to_have_text(["RMSE", f"{test['rmse']:.4g}", f"baseline {baseline['rmse']:.4g}"])
        expect(page.locator("#outcome .importance li > :first-child")).to_have_text(list(importance))
        expect(page).to_have_url(re.compile(r"\?model=cafe-sales-2$"))
        expect(page.locator("#uncertainty")).to_contain_text("Interval")


def test_ignored_column_can_be_used_and_a_leak_is_reported(page, server):
    open_page(page, server)
    choose_file(page, "train", CHURN_TABLE.assign(refund=CHURN_TABLE.churn, id=range(600)), "leaky.csv")
    page.get_by_label("Use id").check()
    expect(get_column_row(page, "id")).to_contain_text("feature")
    get_button(page, "Reset columns").click()
    expect(get_column_row(page, "id")).to_contain_text("ignored")
    get_button(page, "Train").click()
    assert_message(page.locator("#outcome .warning"), "'refund' alone nearly determines", "untick its Use")


def test_held_version_shows_the_comparison_and_can_be_promoted(page, isolated_server):
    open_page(page, isolated_server)
    choose_file(page, "train", SWAPPED_FLOWERS)
    get_button(page, "Retrain iris instead").click()
    get_button(page, "Train").click()
    assert_message(page.locator("#outcome"), "Version 2 of iris is saved, but not live", "press Promote")
    comparison = isolated_server.http.get("/models/iris/versions/2").json()["decision"]["comparison"]
    losses = [comparison[rows][version] for rows in ("new_rows", "live_rows") for version in ("candidate", "live")]
    expect(page.locator("#outcome .comparison td.number")).to_have_text([f"{loss:.4g}" for loss in losses])
    get_button(page.locator("#outcome"), "Promote").click()
    expect(page.locator("#outcome h3").first).to_have_text("Version 2 of iris is live")
    expect(page.locator("#live")).to_have_text("version 2 is live")
    expect(page.locator("#train-title")).to_be_focused()
    get_button(page, "Roll back").click()
    expect(page.locator("#live")).to_have_text("version 1 is live")
    expect(page.locator("#outcome, #train [role=status]")).to_have_count(0)


def test_job_survives_a_reload_and_an_outage(page, isolated_server):
    blocking_job = isolated_server.submit_job(LONG_RUNNING_SETTINGS)
    open_page(page, isolated_server)
    expect(page.get_by_role("progressbar", name="Training iris")).to_be_visible()  # It was submitted elsewhere.
    choose_file(page, "train", CHURN_TABLE, "churn.csv")
    get_button(page, "Train").click()
    expect(get_button(page, "Cancel training churn")).to_be_visible()
    expect(get_button(page, "Train")).to_be_disabled()

    page.reload()
    expect(page.get_by_role("progressbar")).to_have_count(2)
    expect(page.get_by_role("progressbar").first).to_have_css("flex-grow", "1")  # It fills its row.
    page.context.set_offline(True)
    assert_message(page.locator("#connection"), "cannot be reached", "keeps trying")
    expect(get_button(page, "Cancel training churn")).to_be_visible()
    isolated_server.admin.delete(blocking_job)
    page.context.set_offline(False)
    expect(page.locator("#outcome h3").first).to_have_text("Version 1 of churn is live")
    expect(page.get_by_label("Model", exact=True)).to_have_value("churn")
    expect(page.locator("#connection, progress")).to_have_count(0)
    page.reload()
    expect(page.locator("#outcome")).to_contain_text("Accuracy")
    page.get_by_label("Model", exact=True).select_option("iris")
    expect(page.locator("#outcome")).to_have_count(0)


def test_running_job_can_be_cancelled_after_a_reload(page, isolated_server):
    open_page(page, isolated_server)
    choose_file(page, "train", pd.concat([FLOWERS] * 1000), "iris.csv")
    page.get_by_text("More settings").click()
    page.get_by_label("Recipe").select_option("classic")
    get_button(page, "Train").click()
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d"))
    page.reload()
    get_button(page, "Cancel training iris").click()
    assert_message(page.locator("#outcome"), "cancelled")
    assert isolated_server.http.get("/models/iris").json()["versions"] == [1]


def test_job_whose_reply_was_lost_is_still_shown(page, isolated_server):
    open_page(page, isolated_server)
    blocking_job = isolated_server.submit_job(LONG_RUNNING_SETTINGS, "iris")
    page.route(re.compile(r"/train\?"), lambda route: (route.fetch(), route.abort()))
    get_button(page, "Train").click()
    expect(page.locator("#train .error")).to_contain_text("cannot be reached")
    expect(page.get_by_role("progressbar")).to_have_count(2)
    isolated_server.admin.delete(blocking_job)
    expect(page.locator("#outcome h3").first).to_contain_text("Version 2 of iris")


def test_late_preview_is_discarded_and_a_failed_one_is_retried(page, server):
    open_page(page, server)
    held = HeldReplies(page, "/preview", max_count=1)
    choose_file(page, "train", FLOWERS, "late.csv")
    held.wait_for_count(1)
    expect(page.locator("#train")).to_contain_text("Reading the table")
    choose_file(page, "train", CHURN_TABLE, "new.csv")
    wait_for_preview(page)
    held.release_all()
    expect(page.locator("#columns tbody th")).to_have_text(list(CHURN_TABLE))

    fail_requests(page, "/preview", 503)
    page.get_by_label("Use age").uncheck()
    expect(page.locator("#train .error")).to_contain_text("status 503")
    expect(page.locator("#preview").get_by_text("Out of date")).to_be_visible()
    page.unroute_all()
    wait_for_preview(page)
    expect(get_column_row(page, "age")).to_contain_text("ignored")


def test_invalid_model_name_gets_a_suggestion(page, server):
    open_page(page, server)
    name = page.get_by_label("Model name")
    name.fill("My Penguins")
    get_button(page, "Train").click()
    expect(name).to_be_focused()
    assert_message(page.locator("#train-model-help"), "Model name takes")
    get_button(page, "Use my-penguins").click()
    expect(name).to_have_value("my-penguins")
    get_button(page, "Train").click()
    assert_message(page.locator("#train .error"), "Choose a table first")


@pytest.mark.parametrize(
    ("table", "fragment", "label", "value"),
    [
        (CHURN_TABLE.assign(joined=["03/04/2024", "05/06/2024"] * 300), "set Date order to dmy", "Date order", "dmy"),
        (CHURN_TABLE.assign(spend=[*range(599), "set target"]), "(it holds 'set target')", "Use spend", False),
        (CHURN_TABLE.assign(churn=["NA", "EU"] * 300), "tick Keep NA as a value", "Keep NA as a value", True),
        (CHURN_TABLE.assign(spend=[f"{index} kg" for index in range(600)]), "untick Use", "Use spend", False),
        (CHURN_TABLE.assign(churn="No"), "set Task to cluster", "Task", "cluster"),
        (
            to_csv(CHURN_TABLE.assign(spend=["1,250", "2,500"] * 300)[["spend", "churn"]], sep="\t"),
            "set Decimal mark",
            "Decimal mark",
            "point",
        ),
    ],
    ids=["dates", "text", "na", "units", "one class", "decimal mark"],
)
def test_problem_names_the_control_that_resolves_it(page, server, table, fragment, label, value):
    open_page(page, server)
    choose_file(page, "train", table)
    error = page.locator("#train .error")
    expect(error).to_contain_text(fragment)
    assert not re.search(r"\bset [a-z]|_", error.inner_text().replace("'set target'", ""))
    control = page.locator("#train").get_by_label(label, exact=True)
    if value is False:
        control.check()
    control.set_checked(value) if isinstance(value, bool) else control.select_option(value)
    expect(page.locator("#preview.stale")).to_have_count(0)
    wait_for_preview(page)
    expect(error).to_have_count(0)


def test_failed_job_shows_its_cause(page, server):
    open_page(page, server)
    choose_file(page, "train", FLOWERS[:4].assign(species=list("aabb")))
    get_button(page, "Train").click()
    assert_message(page.locator("#outcome .error"), "Training table failed", "Too few rows")
