"""The report, the API docs and the static files."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.assertions import assert_error_response
from tests.support.browser import MARKUP, assert_fits_viewport
from tests.support.data import FLOWERS, to_csv
from tests.support.mixed import CUSTOMERS, select_columns
from tests.support.processes import ServerProcess, run_cli
from tests.support.proxy import proxy_under_prefix, requires_nginx


def open_report(page, server, directory, model_name):
    run_cli(server.store_directory, "report", "--model", model_name, "--out", directory / "report.html")
    page.goto((directory / "report.html").as_uri())


def test_report_escapes_user_text_and_fits_a_narrow_viewport(page, server, tmp_path):
    table = FLOWERS.iloc[:, 2:].replace({"versicolor": MARKUP}).rename(columns={"petal_width": MARKUP})
    assert server.admin.post("/models/odd/train", content=to_csv(table)).status_code == 201
    page.set_viewport_size({"width": 375, "height": 700})
    open_report(page, server, tmp_path, "odd")
    expect(page.locator(".legend").first).to_contain_text(MARKUP)
    expect(page.locator(".xtitle, .ytitle").filter(has_text=MARKUP).first).to_be_attached()
    expect(page.locator("img, svg a")).to_have_count(0)
    assert_fits_viewport(page)


@pytest.mark.parametrize("target", ["churn", "revenue"])
def test_mixed_model_has_a_report(page, server, tmp_path, target):
    table = select_columns(CUSTOMERS, target).replace({"Plus": MARKUP})
    assert server.admin.post(f"/models/odd-{target}/train?target={target}", content=to_csv(table)).status_code == 201
    open_report(page, server, tmp_path, f"odd-{target}")
    expect(page.locator(".js-plotly-plot")).to_have_count(page.locator("[data-figure]").count())
    expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()


def test_report_draws_every_plot_offline(page, server, tmp_path):
    run_cli(server.store_directory, "report", "--version", 2, "--out", tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(4 + 1 + 1 + 2 * 4 + 5)
    expect(page.locator("figcaption", has_text="Boundaries")).to_have_text([re.compile("sepal length [56]")] * 10)


def test_api_docs_need_no_other_host(page, server):
    page.goto(f"{server.url}/docs#/iris/predict_iris")
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("setosa")


def test_api_docs_authorize_and_then_list_the_live_models(page, registry):
    with ServerProcess(registry.root, IRIS_SCORING_TOKEN="scoring-8f3a") as server:
        page.goto(f"{server.url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        expect(page.get_by_text("Score rows with iris")).to_have_count(0)
        form = page.locator(".auth-container", has_text="ScoringToken")
        form.get_by_role("textbox").fill("scoring-8f3a")
        form.get_by_role("button", name="Apply credentials").click()
        form.get_by_role("button", name="Close").click()
        page.get_by_text("Score rows with iris").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("probabilities")


@requires_nginx
def test_api_docs_work_behind_a_path_prefix(page, server, tmp_path):
    with proxy_under_prefix(server, tmp_path) as url:
        page.goto(f"{url}docs/#/iris/predict_iris")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("setosa")
        expect(page.locator(".request-url")).to_contain_text(f"{url}predict")


def test_unchanged_static_file_is_not_sent_again(server):
    etag = server.http.get("/static/plotly.min.js").headers["etag"]
    assert server.http.get("/static/plotly.min.js", headers={"if-none-match": etag}).status_code == 304


@pytest.mark.parametrize("path", ["..%2Fsettings.py", "sections", "%2Fpage.js", ""])
def test_only_the_page_files_are_served(server, path):
    assert_error_response(server.http.get(f"/static/{path}"), "not_found")
