"""The map's page in headless Chromium, which must be installed as `chromium` or named by LCEMBED_CHROMIUM."""

import io
import os
import shutil

import lcembed
import matplotlib.image
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

ODD_IDS = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "<!--<script>",
    '&lt;b&gt; "quoted" \\ ${x} \u2028 δ Cep',
    "9007199254740993",
    "007",
    "__proto__",
]
ODD_LABELS = ["<b>bold</b>", "constructor", "</select><hr>"]
IDS = ODD_IDS + [f"star {number}" for number in range(len(ODD_IDS), 90)]
STRANGE, PERIOD = 40, 0.7


def catalogue():
    """Three clumps and one object far from them. Every star has a short dip in brightness."""
    random = np.random.default_rng(0)
    kinds = np.arange(len(IDS)) % 3
    vectors = random.normal(size=(len(IDS), 8)) + 8 * np.eye(8)[kinds]
    vectors[STRANGE, 5] = 40
    table = {"id": IDS, "embedding": vectors, "<i>kind</i>": [ODD_LABELS[kind] for kind in kinds]}
    time = 59_000 + np.sort(random.uniform(0, 50, (len(IDS), 200)))
    dip = np.exp(-(((time / PERIOD % 1 - 0.5) / 0.04) ** 2))
    return table | {"period": np.full(len(IDS), PERIOD)}, time, dip + random.normal(0, 0.01, time.shape)


@pytest.fixture(scope="module")
def drawn():
    table, time, dip = catalogue()
    return lcembed.map(table, {"id": IDS, "time": time, "mag": 17 + dip}, colour="<i>kind</i>")


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("LCEMBED_CHROMIUM") or shutil.which("chromium")
    assert path, "install chromium, or set LCEMBED_CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. It must raise no error, and ask for nothing else."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 800})
    page, problems, requests = context.new_page(), [], set()
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.add(request.url))

    def open_page(html):
        (tmp_path / "map.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "map.html").as_uri())
        return page

    yield open_page
    context.close()
    assert not problems and requests == {(tmp_path / "map.html").as_uri()}


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def ink(page, selector):
    """Where a canvas has coloured dots, rather than grey axes."""
    image = matplotlib.image.imread(io.BytesIO(page.locator(selector).first.screenshot()))[..., :3]
    return np.ptp(image, axis=-1) > 0.2


def test_ids_and_labels_stay_text(show, drawn):
    page = show(drawn.html)
    for name in ODD_IDS:
        page.fill("#search", name)
        page.press("#search", "Enter")
        assert texts(page, "#id") == [name] and texts(page, "#list .name")[0] == name
    assert sorted(texts(page, "#legend .name")) == sorted(ODD_LABELS)
    assert texts(page, "#colour option")[0] == "<i>kind</i>"
    assert page.title() == "the table" and page.locator("img, b, i, hr").count() == 0


def test_the_strangest_is_listed_first_and_a_search_narrows_the_list(show, drawn):
    page = show(drawn.html)
    assert texts(page, "#list .name")[0] == texts(page, "#id")[0] == IDS[STRANGE]
    page.fill("#search", " STAR 8")
    assert texts(page, "#list .name") == ["star 8"] + [f"star {number}" for number in range(80, 90)]
    page.fill("#search", "nobody")
    assert texts(page, "#list-title") == ["No such id"]


def test_a_click_on_the_zoomed_and_dragged_map_shows_that_star_and_its_neighbours(show, drawn):
    page, star = show(drawn.html), 50
    box = page.locator("#map").bounding_box()
    scale = 0.92 * min(box["width"], box["height"])
    x = box["x"] + box["width"] / 2 + (drawn.places["x"][star] - 0.5) * scale
    y = box["y"] + box["height"] / 2 - (drawn.places["y"][star] - 0.5) * scale
    page.evaluate("document.getElementById('legend').hidden = true")
    dots = ink(page, "#map").sum()
    page.mouse.move(x, y)
    page.mouse.wheel(0, -1000)
    page.wait_for_function("() => view.zoom > 10")
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 400, steps=3)
    page.mouse.up()
    assert texts(page, "#id") == [IDS[STRANGE]] and ink(page, "#map").sum() < dots / 2

    page.mouse.click(box["x"] + 300, box["y"] + 400)
    neighbours = list(lcembed.similar(catalogue()[0], IDS[star], k=6)["neighbour"])
    assert texts(page, "#id") == [IDS[star]] and texts(page, "#neighbours .name") == neighbours
    assert page.locator("#neighbours canvas").count() == 12 and ink(page, "#neighbours canvas").any()
    page.click("#neighbours .row")
    assert texts(page, "#id") == neighbours[:1]


def test_colours_follow_the_chosen_column_and_a_label_can_be_shown_alone(show, drawn):
    page = show(drawn.html)
    dots = ink(page, "#map").sum()
    page.click("#legend .row")
    assert dots / 6 < ink(page, "#map").sum() < dots / 2
    page.select_option("#colour", "strangeness")
    assert page.locator("#legend .ramp").count() == 1 and ink(page, "#map").sum() > dots / 2


@pytest.mark.parametrize(("column", "sign"), [("mag", 1), ("flux", -1)])
def test_a_dip_in_brightness_points_down_and_folds_to_one_phase(show, column, sign):
    table, time, dip = catalogue()
    page = show(lcembed.map(table, {"id": IDS, "time": time, column: 17 + sign * dip}).html)
    for plot, least, most in [("#curve", 0.5, 1), ("#fold", 0, 0.15)]:
        dots = ink(page, plot)
        assert dots[:40].sum() > 3 * dots[60:].sum() > 0
        columns = np.flatnonzero(dots[60:].any(axis=0))
        spread = np.ptp(columns) if plot == "#curve" else len(columns)
        assert least <= spread / dots.shape[1] <= most


def test_a_sample_without_curves_says_both(show):
    page = show(lcembed.map(catalogue()[0]["embedding"], sample=30).html)
    assert "a sample of 30 of 90 objects" in texts(page, "#about")[0]
    assert texts(page, "#note") == ["The map was made without curves."]


def test_a_notebook_shows_the_page_in_a_frame(show, drawn):
    frame = show('<meta charset="utf-8">' + drawn._repr_html_()).frame_locator("iframe")
    frame.locator("#search").fill(ODD_IDS[3])
    frame.locator("#list .row").click()
    assert texts(frame, "#id") == [ODD_IDS[3]]
