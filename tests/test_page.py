"""A grid's page in a real browser: on a desk, on a phone and on paper."""

import numpy as np
import pytest
from browsing import chromium

import zerodl
from zerodl.lab.reporting import page

DESK, PHONE, A4_TEXT = 1280, 375, 688  # In pixels. The last is A4 less the page's margins.
CUT_OFF = """() => [...document.querySelectorAll("td, th")].filter(cell => cell.checkVisibility()).filter(cell =>
    cell.getBoundingClientRect().right > innerWidth || cell.scrollWidth > cell.clientWidth + 1).length"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    rates, out = [1e-5, 0.0001, 0.001, 0.01, 0.1, 0.3, 1e6], tmp_path_factory.mktemp("grid")
    return zerodl.sweep(init=["xavier", "he"], lr=rates, epochs=3, train_rows=300, seeds=4, workers=1, out=out)


@pytest.fixture(scope="module")
def browser():
    with chromium() as own:
        yield own


@pytest.fixture
def tab(browser, grid):
    own, errors = browser.new_page(viewport={"width": DESK, "height": 720}), []
    own.on("pageerror", lambda error: errors.append(error))
    own.goto((grid.folder / "report.html").as_uri())
    yield own
    own.close()
    assert not errors


def column(tab, name):
    return tab.locator(f"#ranking td[data-name='{name}']:visible").all_text_contents()


def test_the_first_screen_has_the_answer_and_its_figure_and_the_method_is_last(tab):
    assert tab.inner_text("h1") == "Which initializer and learning rate are best on digits?"
    assert 2 <= tab.locator(".answer p").count() <= 3
    figure = tab.locator(".first img").bounding_box()
    assert figure["y"] + figure["height"] < 720 and "effect" in tab.inner_text(".first figcaption")
    assert tab.locator("h2").all_inner_texts()[-2:] == ["Method", "Data and provenance"]


def test_the_table_sorts_and_filters(tab, grid):
    tab.click("th:has-text('lr')")
    assert list(map(float, column(tab, "lr"))) == sorted(grid.ranking.lr)
    for _ in range(2):
        tab.click("th:has-text('val_loss')")
    *scores, _, last = column(tab, "val_loss")
    assert last == "diverged"
    assert list(map(float, scores)) == pytest.approx(sorted(grid.ranking.score.dropna(), reverse=True), rel=1e-3)
    tab.select_option("select[name=init]", "he")
    assert column(tab, "init") == ["he"] * 7 and tab.inner_text("#count") == "7 of 14 rows match."
    tab.fill("input[type=search]", "DIVERGED")
    assert column(tab, "lr") == ["1000000"]


def test_a_row_leads_to_its_own_curves(tab, grid):
    """Two rows' lines must lie on one logarithmic axis, each at its own medians."""
    heights, medians = [], []
    for at in (1, 7):
        tab.locator("#ranking td button").nth(at).click()
        in_first_panel = tab.locator(".opened .median").last.get_attribute("d").split("h0")[0]
        heights += [float(point.split(",")[1]) for point in in_first_panel.split()]
        row = grid.ranking.iloc[at]
        own = grid.curves[(grid.curves.init == row.init) & (grid.curves.lr == row.lr)]
        medians += list(own.groupby("epoch").val_loss.median())
    line = np.polyfit(np.log(medians), heights, 1)
    assert line[0] < -10 and abs(np.polyval(line, np.log(medians)) - heights).max() <= 1


def test_a_phone_cuts_nothing_off_and_says_that_there_are_more_rows(tab):
    tab.set_viewport_size({"width": PHONE, "height": 720})
    tab.reload()
    assert len(column(tab, "verdict")) == 12 and "12 of 14" in tab.inner_text("#more")
    tab.emulate_media(media="print")
    assert len(column(tab, "verdict")) == 14
    tab.emulate_media(media="screen")
    tab.click("#more")
    assert len(column(tab, "verdict")) == 14
    for width in range(320, DESK, 80):
        tab.set_viewport_size({"width": width, "height": 720})
        assert tab.evaluate(CUT_OFF) == 0, width


def test_twelve_columns_fit_paper_and_every_screen(tab):
    table = (["source", *map(str, range(1, 12))], [["our median", *["0.00008965"] * 11]] * 3)
    template = '{% extends "base.html" %}{% from "parts.html" import show_table %}'
    template += "{% block body %}{{ show_table(table) }}{% endblock %}"
    tab.set_content(page._environment().from_string(template).render(title="", table=table))
    for media, widths in (("print", [A4_TEXT]), ("screen", range(320, DESK, 80))):
        tab.emulate_media(media=media)
        for width in widths:
            tab.set_viewport_size({"width": width, "height": 720})
            assert tab.evaluate(CUT_OFF) == 0 and tab.locator("td:visible").count() == 36, (media, width)


def test_the_theme_follows_the_reader_but_paper_is_white(tab):
    def paper(**media):
        tab.emulate_media(**media)
        return tab.evaluate("getComputedStyle(document.body).backgroundColor")

    assert paper(color_scheme="dark") == "rgb(20, 20, 20)"
    assert paper(color_scheme="dark", media="print") == paper(color_scheme="light") == "rgb(255, 255, 255)"
