"""Try: the row's controls, the answer and the map."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import HeldReplies, assert_message, fail_requests, open_page
from tests.support.data import FLOWER, FLOWERS, ROOT, to_csv
from tests.support.load import scrape_metrics
from tests.support.processes import ServerProcess


def get_field(page, name):
    return page.locator("#try").get_by_label(name, exact=True)


def fill_flower(page, flower):
    for name, value in flower.items():
        get_field(page, f"{name} (cm)").fill(str(value))


def run_curl_command(page):
    expect(page.locator("#curl")).to_contain_text("coverage=0.9&explain=true")
    expect(page.locator("#try .stale")).to_have_count(0)
    return json.loads(subprocess.check_output(page.locator("#curl").inner_text() + " -s", shell=True))


def read_bars(locator):
    return {item.locator("span").first.inner_text(): item.locator(".number").inner_text() for item in locator.all()}


def test_answer_agrees_with_its_curl_command(page, server):
    open_page(page, server, token="")
    fill_flower(page, FLOWER)
    expect(page.locator("#label")).to_have_text("setosa")
    expect(page.locator("#cluster")).to_contain_text("0.141")
    expect(page.locator("#map")).to_contain_text("fixed at 5.1")
    expect(page.locator("#uncertainty")).to_have_text("Prediction set: setosa")
    result = run_curl_command(page)
    assert read_bars(page.locator("#probabilities li")) == {
        name: f"{value:.1%}" for name, value in result["probabilities"].items()
    }
    assert read_bars(page.locator("#explanation li")) == {
        name: f"{value:+.1%}" for name, value in result["explanation"]["contributions"].items()
    }
    page.get_by_label("petal_width (cm), slider").press("End")
    expect(page.locator("#unusual")).to_contain_text("Unusual")
    page.get_by_label("Coverage").select_option("99%")
    assert_message(page.locator("#uncertainty"), "This Coverage needs 99 test rows", "lower it")


def test_form_and_map_are_not_traffic(page, isolated_server):
    open_page(page, isolated_server)
    expect(page.locator("#map")).to_contain_text("The dot is this row")
    expect(page.locator("#explanation")).to_be_visible()
    isolated_server.http.post("/predict", json=FLOWER)
    assert isolated_server.admin.get("/models/iris/drift").json()["rows"] == 1
    assert sum(value for key, value in scrape_metrics(isolated_server.url).items() if key[0] == "iris_rows_total") == 1


def test_each_type_has_its_control(page, server):
    open_page(page, server, "revenue", token="")
    expect(get_field(page, "age")).to_have_value(re.compile(r"^\d+$"))  # Its training values are whole numbers.
    expect(page.locator("#try").get_by_role("checkbox")).to_have_count(2)
    page.get_by_label("age is missing").check()
    get_field(page, "spend").fill("120,5")
    get_field(page, "plan").select_option("Pro max")
    get_field(page, "zip").select_option("02100")
    get_field(page, "member").select_option("yes")
    get_field(page, "joined").fill("2024-03-09T14:30")
    row = {"age": None, "spend": 120.5, "plan": "Pro max", "zip": "02100", "member": True, "joined": "2024-03-09T14:30"}
    expect(page.locator("#curl")).to_contain_text(json.dumps(row, separators=(",", ":")))
    result = run_curl_command(page)
    expect(page.locator("#label")).to_have_text(f"{result['value']:.4g}")
    expect(page.locator("#uncertainty")).to_have_text("Interval: {:.4g} to {:.4g}".format(*result["interval"]))
    expect(page.locator("#map, #unusual")).to_have_count(0)

    get_field(page, "zip").select_option("another value…")
    get_field(page, "zip, another value").fill("99999")
    expect(page.locator("#unusual")).to_be_visible()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("51", "millimetres"),
        ("", "has no value"),
        ("1.4cm", "must be a number"),
        ("1e999", "must be a"),
        ("1,400", "type 1400 or 1.400"),
    ],
)
def test_invalid_value_marks_its_field_and_the_results(page, server, text, message):
    open_page(page, server, token="")
    expect(page.locator("#map")).to_be_visible()
    expect(page.locator("#explanation")).to_be_visible()
    field = get_field(page, "petal_length (cm)")
    field.fill(text)
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_accessible_description(re.compile(message))
    for result in "#answer", "#map", "#explanation":
        expect(page.locator(result).get_by_text("Out of date")).to_be_visible()
    field.fill("1,4")
    expect(page.locator("#curl")).to_contain_text('"petal_length":1.4,')
    expect(page.locator("#try .stale, #try [aria-invalid=true]")).to_have_count(0)


def test_stalled_answer_is_marked_and_a_late_one_is_discarded(page, server):
    open_page(page, server, token="")
    expect(page.locator("#map")).to_be_visible()
    held = HeldReplies(page, "/predict")
    fill_flower(page, FLOWER)
    held.wait_for_count(1)
    for result in "#answer", "#map":
        expect(page.locator(result).get_by_text("Out of date")).to_be_visible()
    page.route(re.compile("/predict"), lambda route: route.continue_())
    fill_flower(page, {"petal_length": 6.5, "petal_width": 2.3})
    expect(page.locator("#label")).to_have_text("virginica")
    held.release_all()
    assert run_curl_command(page)["label"] == page.locator("#label").inner_text() == "virginica"


def test_failed_answer_is_retried(page, server):
    open_page(page, server, token="")
    expect(page.locator("#label")).to_have_text("versicolor")
    fail_requests(page, "/predict", 502)
    fill_flower(page, FLOWER)
    assert_message(page.locator("#try > .error"), "status 502")
    expect(page.locator("#answer").get_by_text("Out of date")).to_be_visible()
    page.unroute_all()
    expect(page.locator("#label")).to_have_text("setosa")
    expect(page.locator("#try .error, #try .stale")).to_have_count(0)


def test_model_with_one_feature_and_no_classes(page, server):
    assert server.admin.post("/models/line/train?k=3", content=to_csv(FLOWERS[["petal_length"]])).status_code == 201
    open_page(page, server, "line", token="")
    expect(page.locator("#label")).to_have_text("cluster 1")
    expect(page.locator("#cluster")).to_contain_text("In this cluster: petal_length")
    expect(page.locator("#map .legend > span")).to_have_text([re.compile("cluster")] * 3)


def test_automatic_k_is_shown_as_the_default_among_several(page, server):
    table = to_csv(FLOWERS[["petal_length", "petal_width"]])
    assert server.admin.post("/models/several/train?k=auto,5", content=table).status_code == 201
    open_page(page, server, "several", token="")
    expect(page.locator("#cluster")).to_contain_text("In this cluster: petal_")
    expect(page.locator("#versions .live")).to_contain_text(re.compile(r"Clusters\s*2"))
    page.get_by_text("Learning curves").click()
    expect(page.locator("#curves .legendtext")).to_have_text(["version 1"])
    curves = server.http.get("/models/several/versions/1").json()["curves"]
    assert page.locator("#curves .js-plotly-plot").evaluate("plot => plot.data[0].y") == curves["kmeans.2"]["values"]


@pytest.mark.parametrize("model", ["iris", "parcels", "petals"])
def test_released_versions_are_shown(page, tmp_path, model):
    store_directory = shutil.copytree(ROOT / "tests/compatibility/format-1/store", tmp_path / "store")
    with ServerProcess(store_directory) as server:
        open_page(page, server, model)
        expect(page.locator("#label")).not_to_be_empty()
        if model != "petals":  # It has no network.
            assert_message(page.locator("#explanation"), "No explanation")
        page.locator("#versions .live").get_by_role("button", name="Details").click()
        expect(page.locator("#versions .figures")).to_contain_text("Clusters" if model == "petals" else "Accuracy")
        expect(page.locator("#traffic")).to_contain_text("no verdict")
