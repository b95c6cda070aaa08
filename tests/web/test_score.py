"""Score: counts, the preview, the download and the file's drift."""

import gzip
import os

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.browser import HeldReplies, assert_message, choose_file, fail_requests, get_button, open_page
from tests.support.data import FLOWERS, to_csv
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE
from tests.support.processes import ServerProcess

FLOWERS_WITH_INVALID_ROWS = FLOWERS.copy()
FLOWERS_WITH_INVALID_ROWS.loc[[2, 40], "sepal_width"] = -1
FLOWERS_WITH_INVALID_ROWS.loc[7, "petal_width"] = 9


def get_counts(page):
    return page.locator("#scored .figures dd:not(.muted)")


def test_dropped_file_is_scored_and_downloaded(page, server):
    open_page(page, server, token="")
    script = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'my.csv')); return data; }"
    with page.expect_download() as download:
        page.locator("#score .drop").dispatch_event(
            "drop", {"dataTransfer": page.evaluate_handle(script, to_csv(FLOWERS).decode())}
        )
    scored = pd.read_csv(download.value.path())
    assert download.value.suggested_filename == "my-scored.csv"
    assert (scored.predicted_label == scored.species).mean() > 0.95
    assert_message(page.locator("#file-drift"), "administration token under Token")
    page.get_by_label("Token").fill(server.token)
    expect(page.locator("#file-drift")).to_contain_text("like the training rows")

    choose_file(page, "score", b"a,b\n1,2\n")
    assert_message(page.locator("#score .error"), "no column for", "set Header line or Separator")
    expect(page.locator("#score").get_by_label("Separator")).to_be_visible()
    expect(page.locator("#scored")).to_have_count(0)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"sep": " "}])
def test_invalid_rows_are_counted_and_listed(page, server, options):
    open_page(page, server, token="")
    choose_file(page, "score", to_csv(FLOWERS_WITH_INVALID_ROWS.assign(error='a "b",\n c'), **options))
    assert_message(page.locator("#score .error"), "Row 3: sepal_width", "tick Keep invalid rows")
    page.get_by_label("Keep invalid rows").check()
    with page.expect_download() as download:
        get_button(page, "Score").click()
    scored = pd.read_csv(download.value.path(), **options)
    expect(get_counts(page)).to_have_text(["148", "2", str(scored.unusual.sum())])
    assert scored.unusual[7]
    expect(page.locator("#scored .notes li")).to_have_text([f"Row {row}: {scored.error_2[row - 1]}" for row in (3, 41)])
    cells = page.locator("#scored tbody tr").first.locator("td")
    expect(cells.nth(0)).to_have_text("setosa")
    expect(cells.nth(1)).to_have_text(f"{scored.probability_setosa[0]:.3f}")
    expect(page.locator("#scored tbody tr").nth(2).locator("td").nth(1)).to_be_empty()


def test_drifted_file_shows_its_columns(page, server):
    open_page(page, server, "revenue")
    choose_file(page, "score", REVENUE_TABLE.assign(spend=3 * REVENUE_TABLE.spend))
    expect(page.locator("#file-drift .notice")).to_contain_text("There is drift in 'spend'")
    expect(page.locator("#file-drift .histogram strong")).to_have_text(["spend"])
    get_button(page, "Show all 7 columns").click()
    expect(page.locator("#file-drift .histogram")).to_have_count(7)


def test_file_that_changed_on_disk_is_asked_for_again(page, server, tmp_path):
    path = tmp_path / "flowers.csv"
    path.write_bytes(to_csv(FLOWERS_WITH_INVALID_ROWS))
    os.utime(path, (1e9, 1e9))
    open_page(page, server, token="")
    page.locator("#score-file").set_input_files(path)
    expect(page.locator("#score .error")).to_contain_text("Row 3")
    path.write_bytes(to_csv(FLOWERS))
    get_button(page, "Score").click()
    assert_message(page.locator("#score .error"), "Choose it again")
    page.locator("#score-file").set_input_files(path)
    expect(get_counts(page).first).to_have_text("150")


def test_double_click_scores_once(page, isolated_server):
    open_page(page, isolated_server, token="")
    choose_file(page, "score", FLOWERS)
    expect(get_counts(page).first).to_have_text("150")
    with page.expect_download():
        get_button(page, "Score").click()
    expect(get_counts(page).first).to_have_text("150")
    get_button(page, "Score").dispatch_event("click", {"detail": 2})  # A second click that follows the reply.
    expect(get_button(page, "Score")).to_be_enabled()
    assert isolated_server.admin.get("/models/iris/drift").json()["rows"] == 300


def test_late_result_is_discarded_and_a_failure_is_reported(page, server):
    downloads = []
    page.on("download", lambda download: downloads.append(download.suggested_filename))
    open_page(page, server, token="")
    held = HeldReplies(page, r"iris/predict$")
    choose_file(page, "score", FLOWERS, "late.csv")
    held.wait_for_count(1)
    expect(page.locator("#score")).to_contain_text("Scoring late.csv")
    page.get_by_label("Model", exact=True).select_option("churn")
    held.release_all()
    expect(page.locator("#scored, #score .notice")).to_have_count(0)

    fail_requests(page, r"churn/predict$")
    choose_file(page, "score", CHURN_TABLE, "churn.csv")
    assert_message(page.locator("#score .error"), "cannot be reached")
    page.unroute_all()
    with page.expect_download():
        get_button(page, "Score").click()
    assert downloads == ["churn-scored.csv"]


def test_oversized_file_names_the_limit(page, registry):
    with ServerProcess(registry.root, "--max-body-bytes", 100_000) as server:
        open_page(page, server, token="")
        choose_file(page, "score", gzip.compress(to_csv(FLOWERS) * 30))
        assert_message(page.locator("#score .error"), "unpacks to more than the limit", "split the file")
        fail_requests(page, "/predict$")  # The page refuses the next file without sending it.
        choose_file(page, "score", to_csv(FLOWERS) * 30)
        assert_message(page.locator("#score .error"), "server's limit of 100,000 bytes", "split the file")
