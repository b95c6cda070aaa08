"""The page as a whole: its address, tokens, keyboard, path prefix and users' text."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    MARKUP,
    NARROW_VIEWPORT,
    HeldReplies,
    assert_fits_viewport,
    assert_message,
    choose_file,
    fail_requests,
    get_button,
    open_page,
)
from tests.support.data import FLOWERS, to_csv
from tests.support.mixed import CHURN_TABLE
from tests.support.processes import ServerProcess, create_environment
from tests.support.proxy import proxy_under_prefix, requires_nginx


def assert_selected_model(page, name, target):
    expect(page).to_have_url(re.compile(rf"\?model={name}(#\w+)?$"))
    expect(page.get_by_label("Model", exact=True)).to_have_value(name)
    expect(page.locator("#answer:not(.stale)")).to_contain_text(f"{target}, from version")


def test_picker_address_and_content_agree(page, server):
    open_page(page, server, token="")
    assert_selected_model(page, "iris", "species")
    picker = page.get_by_label("Model", exact=True)
    held = HeldReplies(page, "models/churn")
    picker.select_option("churn")
    held.wait_for_count(2)
    expect(page.locator("#answer, #map")).to_have_count(0)
    picker.select_option("revenue")
    assert_selected_model(page, "revenue", "revenue")
    held.release_all()
    assert_selected_model(page, "revenue", "revenue")

    fail_requests(page, "models/churn")
    page.go_back()
    expect(picker).to_have_value("churn")
    assert_message(page.locator("#try > .error"), "cannot be reached")
    expect(page.locator("#answer")).to_have_count(0)
    page.unroute_all()
    assert_selected_model(page, "churn", "churn")
    page.go_back()
    assert_selected_model(page, "iris", "species")


def test_stalled_server_is_reported_until_it_answers(page, server):
    open_page(page, server, token="")
    expect(page.locator("#live")).to_have_text("version 1 is live")
    held = HeldReplies(page, "/models$")
    assert_message(page.locator("#connection"), "did not answer in time", "may be out of date")
    expect(page.locator("#live")).to_have_text("version 1 was live")
    held.release_all()
    expect(page.locator("#connection")).to_have_count(0)


def test_unknown_model_is_named(page, server):
    open_page(page, server, "../<b>", token="")
    assert_message(page.locator("#page-message"), "no model named “../<b>”", "under Model")
    expect(page.get_by_label("Model", exact=True)).to_have_value("../<b> (not found)")
    expect(page.locator("#try, #score, #versions")).to_have_count(0)
    page.get_by_label("Model", exact=True).select_option("churn")
    assert_selected_model(page, "churn", "churn")


def test_deleted_model_disappears(page, versioned_server):
    open_page(page, versioned_server, "churn")
    assert_selected_model(page, "churn", "churn")
    versioned_server.admin.delete("/models/churn")
    expect(page.locator("#page-message")).to_contain_text("no model named “churn”")
    expect(page.locator("#try, #versions")).to_have_count(0)


@pytest.mark.parametrize("token", ["wrong", "пароль"])
def test_wrong_token_is_marked_and_scoring_continues(page, server, token):
    open_page(page, server, token=token)
    expect(page.get_by_label("Token")).to_have_attribute("aria-invalid", "true")
    assert_message(page.locator("#page-message"), "did not accept this token", "under Token")
    get_button(page, "Train").click()
    assert_message(page.locator("#train .error"), "did not accept this token")
    page.get_by_label("petal_length (cm)", exact=True).fill("6.9")
    expect(page.locator("#label")).to_have_text("virginica")


def test_scoring_token(page, registry):
    with ServerProcess(registry.root, IRIS_SCORING_TOKEN="scoring-8f3a") as server:
        open_page(page, server, token="")
        assert_message(page.locator("#page-message"), "needs a token", "scoring token")
        page.get_by_label("Token").fill("wrong")
        assert_message(page.locator("#page-message"), "did not accept")
        expect(page.locator("section")).to_have_count(0)

        page.get_by_label("Token").fill("scoring-8f3a")
        expect(page.locator("#token-status")).to_have_text("scoring only")
        expect(page.locator("#map")).to_contain_text("The dot")
        assert_message(page.locator("#monitor"), "administration token")
        choose_file(page, "score", FLOWERS)
        expect(page.locator("#scored")).to_contain_text("150")
        command = page.locator("#curl").inner_text()
        assert "8f3a" not in command + page.url
        environment = create_environment(IRIS_SCORING_TOKEN="scoring-8f3a")
        assert json.loads(subprocess.check_output(f"{command} -s", shell=True, env=environment))["version"] == 1

        page.get_by_label("Token").fill(server.token)
        expect(page.locator("#file-drift")).to_contain_text("like the training rows")
        page.get_by_label("Token").fill("")
        expect(page.locator("section")).to_have_count(0)
        assert server.token not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_training_by_keyboard_alone(page, isolated_server):
    def focus_with_tab(locator):
        for _ in range(80):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("Tab does not reach it")

    page.on("filechooser", lambda chooser: None)  # Interception starts asynchronously, and could miss the key press.
    open_page(page, isolated_server, token="")
    expect(page.locator("#map")).to_be_visible()
    focus_with_tab(page.get_by_label("Token"))
    page.keyboard.type(isolated_server.token)
    focus_with_tab(page.locator("#train-file"))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files({"name": "churn.csv", "mimeType": "text/csv", "buffer": to_csv(CHURN_TABLE)})
    focus_with_tab(page.get_by_label("Use zip"))
    page.keyboard.press("Space")
    expect(page.locator("#columns")).to_contain_text("Use is unticked")
    expect(page.get_by_label("Use zip")).to_be_focused()
    focus_with_tab(get_button(page, "Train"))
    page.keyboard.press("Enter")
    focus_with_tab(page.get_by_role("link", name="Try it"))
    page.keyboard.press("Enter")
    assert_selected_model(page, "churn", "churn")
    expect(page.locator("#try")).to_be_in_viewport()


def test_user_text_stays_text_in_every_section_at_a_narrow_width(page, isolated_server):
    names = {"plan": MARKUP, "age": "__proto__", "spend": "constructor", "zip": "w" * 150}
    table = CHURN_TABLE.replace({"Plus": MARKUP, "Yes": f"{MARKUP} yes"}).rename(columns=names)
    page.set_viewport_size(dict(NARROW_VIEWPORT))
    open_page(page, isolated_server)
    choose_file(page, "train", table, f"{MARKUP.replace('/', '')}.csv")
    page.get_by_label("Model name").fill("odd")
    get_button(page, "Train").click()
    expect(page.locator("#outcome")).to_be_visible()
    choose_file(page, "score", table)
    page.locator("#file-drift").get_by_role("button").click()
    get_button(page, "Details, version 1").click()
    for part in ("row-form", "probabilities", "explanation", "scored", "file-drift", "preview", "outcome", "traffic"):
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    expect(page.locator("#explanation")).to_contain_text("__proto__")
    expect(page.locator("img, main script, a[href='//x']")).to_have_count(0)
    assert_fits_viewport(page)
    assert "label" in json.loads(subprocess.check_output(page.locator("#curl").inner_text() + " -s", shell=True))


def test_user_text_stays_text_in_the_map(page, server):
    table = FLOWERS.iloc[:, 2:].replace({"versicolor": MARKUP}).rename(columns={"petal_width": MARKUP})
    assert server.admin.post("/models/odd/train", content=to_csv(table)).status_code == 201
    page.set_viewport_size(dict(NARROW_VIEWPORT))
    open_page(page, server, "odd", token="")
    expect(page.locator("#map .legend")).to_contain_text(MARKUP)
    expect(page.locator(".xtitle, .ytitle").filter(has_text=MARKUP).first).to_be_attached()
    expect(page.locator("img, svg a")).to_have_count(0)
    assert_fits_viewport(page)


@requires_nginx
def test_every_section_works_behind_a_path_prefix(page, isolated_server, tmp_path):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    with proxy_under_prefix(isolated_server, tmp_path) as url:
        page.goto(url)
        page.get_by_label("Token").fill(isolated_server.token)
        expect(page.locator("#map .js-plotly-plot")).to_be_visible()
        expect(page.locator("#curl")).to_contain_text(f"{url}predict")
        choose_file(page, "train", FLOWERS, "flowers.csv")
        expect(page.locator("#columns")).to_be_visible()
        get_button(page, "Train").click()
        assert_selected_model(page, "flowers", "species")
        choose_file(page, "score", FLOWERS)
        expect(page.locator("#file-drift")).to_contain_text("like the training rows")
        expect(page.locator("#traffic")).to_contain_text("150 rows")
        with page.expect_popup() as report:
            get_button(page, "Report, version 1").click()
        expect(report.value.locator(".js-plotly-plot").first).to_be_visible()
        page.goto("about:blank")
    assert [other for other in urls if not other.startswith((url, "blob:", "data:"))] == []
