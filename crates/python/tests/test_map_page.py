"""The map's page in headless Chromium, which must be installed as `chromium` or named by LCEMBED_CHROMIUM."""

import ast
import csv
import io
import os
import re
import shutil

import lcembed
import matplotlib.image
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

ODD_IDS = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "<!--<script>",
    '&lt;b&gt; "quoted" \\ ${x} \u2028 δ Cep',
    "9007199254740993",
    "007",
    "__proto__",
    "=1+1;=2+2",
    "#a&b=c%20",
]
ODD_LABELS = ["<b>bold</b>", "constructor", "@</select><hr>"]
IDS = ODD_IDS + [f"star {number}" for number in range(len(ODD_IDS), 90)]
STRANGE, PERIOD = 40, 0.7
# Keeps the text that each canvas shows, and whether it lies wholly inside.
RECORD_CANVAS_TEXT = """
const { fillText, scale } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.scale = function (...factors) {
  this.canvas.labels = [];
  scale.apply(this, factors);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
  const size = this.measureText(text);
  const corners = [
    { x: x - size.actualBoundingBoxLeft, y: y - size.actualBoundingBoxAscent },
    { x: x + size.actualBoundingBoxRight, y: y + size.actualBoundingBoxDescent },
  ].map((corner) => this.getTransform().transformPoint(corner));
  const { width, height } = this.canvas;
  const isWhole = corners.every(({ x, y }) => x > -1 && y > -1 && x < width + 1 && y < height + 1);
  this.canvas.labels.push({ text, isWhole, isValueTick: this.textAlign === "right" });
  fillText.call(this, text, x, y, ...rest);
};
"""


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
    context = browser.new_context(offline=True, viewport={"width": 1366, "height": 680})
    context.add_init_script(RECORD_CANVAS_TEXT)
    page, problems, requests = context.new_page(), [], set()
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.add(request.url.split("#")[0]))

    def open_page(html):
        (tmp_path / "map.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "map.html").as_uri())
        return page

    yield open_page
    context.close()
    assert not problems and requests == {(tmp_path / "map.html").as_uri()}


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def chosen(page):
    return texts(page, "#id")[0]


def find(page, name):
    page.locator("#search").fill(name)
    page.locator("#search").press("Enter")


def image_of(page, selector):
    return matplotlib.image.imread(io.BytesIO(page.locator(selector).first.screenshot()))[..., :3]


def ink(page, selector):
    """Where a canvas has coloured dots, rather than grey axes."""
    return np.ptp(image_of(page, selector), axis=-1) > 0.3


def runs(flags):
    return np.count_nonzero(np.diff(flags.astype(int), prepend=0) == 1)


def labels(page, selector):
    return [label["text"] for label in page.locator(selector).first.evaluate("canvas => canvas.labels")]


def value_ticks(page, selector):
    drawn = page.locator(selector).first.evaluate("canvas => canvas.labels")
    return [float(label["text"]) for label in drawn if label["isValueTick"]]


def pixels(page, drawn):
    """Where each object is on the screen, while the whole map is shown."""
    box = page.locator("#map").bounding_box()
    scale = 0.92 * min(box["width"], box["height"])
    x = box["x"] + box["width"] / 2 + (drawn.places["x"] - 0.5) * scale
    return x.astype(float), (box["y"] + box["height"] / 2 - (drawn.places["y"] - 0.5) * scale).astype(float)


def copied_ids(page, frame=None):
    """Copies the list, and pastes it as into a notebook's cell."""
    (frame or page).locator("#copy").click()
    page.evaluate("document.body.append(Object.assign(document.createElement('textarea'), { id: 'cell' }))")
    page.press("#cell", "ControlOrMeta+V")
    return ast.literal_eval(page.locator("#cell").evaluate("cell => (cell.remove(), cell.value)"))


def saved_rows(page, frame=None):
    with page.expect_download() as download:
        (frame or page).locator("#save").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def as_a_spreadsheet_shows(cell):
    """The text of a formula that only joins strings and characters. Any other cell fails."""
    piece = r'"((?:[^"]|"")*)"|CHAR\((\d+)\)'
    assert re.fullmatch(f"=(?:{piece})(?:&(?:{piece}))*", cell), cell
    return "".join(chr(int(code)) if code else text.replace('""', '"') for text, code in re.findall(piece, cell))


def map_of_curves(time, mag, **columns):
    """A map whose objects are the rows of `mag`."""
    ids = np.arange(len(mag))
    table = {"id": ids, "embedding": np.eye(len(mag)), **columns}
    return lcembed.map(table, {"id": ids, "time": np.broadcast_to(time, mag.shape).copy(), "mag": mag}, quiet=True)


def test_ids_and_labels_stay_text(show, drawn):
    page = show(drawn.html)
    for name in ODD_IDS:
        find(page, name)
        assert chosen(page) == name and texts(page, "#list .name")[0] == name
    assert sorted(texts(page, "#legend .name")) == sorted(ODD_LABELS)
    assert texts(page, "#colour option")[0] == "<i>kind</i>"
    assert page.title() == "the table" and page.locator("img, i, hr, b:not(#facts span > b)").count() == 0
    assert any(label in texts(page, "#facts")[0] for label in ODD_LABELS)


def test_the_strangest_is_listed_first_and_a_search_narrows_the_list(show, drawn):
    page = show(drawn.html)
    assert texts(page, "#list .name")[0] == chosen(page) == IDS[STRANGE]
    assert texts(page, "#list-note") == ["By strangeness: the distance to the 45th nearest neighbour."]
    page.fill("#search", " STAR 8")
    assert texts(page, "#list .name") == [f"star {number}" for number in range(80, 90)]
    page.fill("#search", "nobody")
    assert texts(page, "#list-title") == ["No such id"]


def test_a_click_on_the_zoomed_and_dragged_map_shows_that_star_and_its_neighbours(show, drawn):
    page, star = show(drawn.html), 50
    box, (x, y), dots = page.locator("#map").bounding_box(), pixels(page, drawn), ink(page, "#map").sum()
    page.mouse.move(x[star], y[star])
    page.mouse.wheel(0, -1000)
    page.wait_for_function("() => state.view.zoom > 10")
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 400, steps=3)
    page.mouse.up()
    assert chosen(page) == IDS[STRANGE] and ink(page, "#map").sum() < dots / 2

    page.mouse.click(box["x"] + 300, box["y"] + 400)
    neighbours = list(lcembed.similar(catalogue()[0], IDS[star], k=6)["neighbour"])
    assert chosen(page) == IDS[star] and texts(page, "#neighbours .name") == neighbours
    assert page.locator("#neighbours canvas").count() == 12 and ink(page, "#neighbours canvas").any()
    page.click("#neighbours .row")
    assert chosen(page) == neighbours[0]


def test_a_clump_a_class_and_a_search_can_be_taken_away(show, drawn):
    page = show(drawn.html)
    x, y = pixels(page, drawn)
    left, right, top, bottom = x[::3].min() - 3, x[::3].max() + 3, y[::3].min() - 3, y[::3].max() + 3
    inside = np.flatnonzero((left < x) & (x < right) & (top < y) & (y < bottom))
    page.click("#lasso")
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in [(right, top), (right, bottom), (left, bottom)]:
        page.mouse.move(*corner)
    page.mouse.up()
    assert 30 <= len(inside) < 60 and sorted(copied_ids(page)) == sorted(IDS[star] for star in inside)
    page.click("#clear")
    page.click("#legend .row:has-text('constructor')")
    assert sorted(copied_ids(page)) == sorted(IDS[1::3])
    page.fill("#search", "star 8")
    assert copied_ids(page) == IDS[80:]


def test_the_csv_keeps_ids_and_labels_as_text(show, drawn):
    header, *rows = saved_rows(show(drawn.html))
    assert as_a_spreadsheet_shows(header.pop(1)) == "<i>kind</i>"
    assert header == ["id", "period", "strangeness", "strangeness_rank", "map_x", "map_y"]
    kinds = {as_a_spreadsheet_shows(row[0]): as_a_spreadsheet_shows(row[1]) for row in rows}
    assert kinds == {name: ODD_LABELS[star % 3] for star, name in enumerate(IDS)}
    assert not any(";" in row[0] for row in rows)
    assert [(float(row[2]), int(row[4])) for row in rows] == [(PERIOD, rank) for rank in range(1, 91)]


def test_the_address_holds_the_star_the_view_and_the_colouring(show, drawn):
    page = show(drawn.html)

    def shown():
        view = page.evaluate("[state.view.x, state.view.y, state.view.zoom].map((value) => value.toFixed(3))")
        return chosen(page), page.input_value("#colour"), texts(page, "#legend .name"), view

    first = shown()
    find(page, ODD_IDS[-1])
    page.click("#zoom-in")
    page.click("#pan-left")
    second = shown()
    page.select_option("#colour", "strangeness")
    third = shown()
    assert first[0] != second[0] and first[3] != second[3] and second[2] != third[2]
    for move, expected in [(page.go_back, second), (page.go_back, first), (page.go_forward, second)]:
        move()
        expect(page.locator("#id")).to_have_text(expected[0])
        expect(page.locator("#colour")).to_have_value(expected[1])
        assert shown() == expected
    page.go_forward()
    page.reload()
    assert shown() == third

    page.click("#legend .row")
    title, link = texts(page, "#list-title"), page.url
    page.goto("about:blank")
    page.goto(link)
    assert shown() == third and texts(page, "#list-title") == title != ["90 objects"]
    page.goto(link.split("#")[0] + "#colour=none&view=a_b")
    expect(page.locator("#id")).to_have_text(first[0])
    assert shown() == first


def test_a_colour_can_be_read_as_a_range_of_values(show):
    periods = np.append(np.geomspace(0.0656, 1320, 85), np.full(5, np.nan))
    page = show(lcembed.map(catalogue()[0] | {"period": periods}).html)
    assert texts(page, "#legend-note")[0].startswith("In days.")
    *ranges, last = texts(page, "#legend .name")
    assert last == "no value" and texts(page, "#legend .detail")[-1] == "(5)"
    edges = np.array([name.split(" to ") for name in ranges], dtype=float)
    assert edges[0, 0] == 0.0656 and edges[-1, 1] == 1320 and list(edges[1:, 0]) == list(edges[:-1, 1])

    dots = ink(page, "#map").sum()
    page.click("#legend .row >> nth=2")
    assert 0 < ink(page, "#map").sum() < dots / 2
    in_range = np.flatnonzero((edges[2, 0] <= periods) & (periods < edges[2, 1]))
    assert sorted(texts(page, "#list .name")) == sorted(IDS[star] for star in in_range)
    assert page.locator("#list .swatch").first.get_attribute("style") == (
        page.locator("#legend .swatch").nth(2).get_attribute("style")
    )


def test_bands_go_from_blue_to_red_and_can_be_shifted_hidden_and_enlarged(show):
    """All five bands have the same magnitudes, and come in no order."""
    time = np.tile(59_000 + np.linspace(0, 50, 200), 10)
    curves = {"id": np.repeat([0, 1], 1000), "band": np.repeat(list("rizgu" + "zurgi"), 200), "time": time}
    curves["mag"] = 17 + 0.5 * np.sign(np.sin(2 * np.pi * time / PERIOD))
    page = show(lcembed.map({"id": [0, 1], "embedding": np.eye(2), "period": [PERIOD] * 2}, curves).html)
    assert texts(page, "#bands .band") == list("ugriz")
    assert texts(page, "#bands .note") == ["", " +1", " +2", " +3", " +4"]
    markers = [image_of(page, f"#bands canvas >> nth={band}").min(axis=-1) < 0.7 for band in range(5)]
    assert len({marker.tobytes() for marker in markers}) == 5

    page.click("#fold")
    assert page.locator("#enlarged-plot").bounding_box()["width"] > 1200
    assert "mag + offset" in labels(page, "#enlarged-plot")
    image = image_of(page, "#enlarged-plot")
    has_ink = np.ptp(image, axis=-1) > 0.3
    rows = np.flatnonzero(has_ink.any(axis=1))
    top, bottom = (image[row][has_ink[row]].mean(axis=0) for row in (rows[2], rows[-3]))
    assert runs(has_ink.any(axis=1)) == 6 and top[2] > top[0] and bottom[0] > bottom[2]
    page.uncheck("#bands label:has-text('r') input")
    assert runs(ink(page, "#enlarged-plot").any(axis=1)) == 5
    page.uncheck("#offset")
    assert runs(ink(page, "#enlarged-plot").any(axis=1)) == 2
    page.keyboard.press("Escape")
    expect(page.locator("aside #offset")).to_be_visible()


def test_neighbours_have_scales_and_the_star_stays_in_view(show, drawn):
    page = show(drawn.html)
    before = page.locator("#fold").bounding_box()
    page.locator("#neighbours canvas").last.scroll_into_view_if_needed()
    assert page.evaluate("document.getElementById('neighbours').scrollTop") > 100
    assert page.locator("#fold").bounding_box() == before
    for detail in texts(page, "#neighbours .detail"):
        assert re.search(r"P 0\.7 d · range 1(\.1)? mag · distance \d", detail)
    for plot in range(12):
        ticks = value_ticks(page, f"#neighbours canvas >> nth={plot}")
        assert len(ticks) >= 2 and min(ticks) > 16.8 and max(ticks) < 18.2


def test_the_strangest_can_be_stepped_through(show, drawn):
    page, ranked = show(drawn.html), list(lcembed.outliers(catalogue()[0])["id"])
    assert texts(page, "#list .rank")[:3] == ["1", "2", "3"]
    for key in ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"]:
        page.keyboard.press(key)
    assert chosen(page) == ranked[2] and "(rank 3)" in texts(page, "#facts")[0]

    page.click("#neighbours .row")
    find(page, ranked[70])
    page.fill("#search", "")
    page.press("#search", "ArrowDown")
    assert chosen(page) == ranked[3]
    page.click("#next")
    page.go_back()
    expect(page.locator("#id")).to_have_text(ranked[3])
    page.click("#next")
    assert chosen(page) == ranked[4]

    page.press("#list", "End")
    assert chosen(page) == texts(page, "#list .name")[-1] == ranked[-1] and texts(page, "#list .rank")[-1] == "90"
    page.click("#legend .row:has-text('constructor')")
    of_class = [name for name in ranked if name in IDS[1::3]]
    page.press("#list", "Home")
    page.keyboard.press("n")
    assert texts(page, "#list-title") == ["30 objects, constructor"] and chosen(page) == of_class[1]
    assert texts(page, "#list .rank")[:5] == [str(ranked.index(name) + 1) for name in of_class[:5]]


def test_keys_and_buttons_move_the_map_and_nothing_covers_a_found_star(show, drawn):
    page = show(drawn.html)

    def pixel_of(star):
        return np.array(page.evaluate(f"projection()({star})"))

    for direction, step in {"Left": [80, 0], "Up": [0, 80], "Right": [-80, 0], "Down": [0, -80]}.items():
        before = pixel_of(0)
        page.press("#map", f"Arrow{direction}")
        page.press(f"#pan-{direction.lower()}", "Enter")
        np.testing.assert_allclose(pixel_of(0) - before, 2 * np.array(step), atol=0.01)
    assert chosen(page) == IDS[STRANGE]
    for _ in range(4):
        page.press("#map", "+")
    box = page.locator("#map").bounding_box()
    for star in range(20, 26):
        find(page, IDS[star])
        x, y = pixel_of(star) + np.array([box["x"], box["y"]])
        assert page.evaluate(f"document.elementFromPoint({x}, {y})?.id") == "map"


def test_a_star_that_is_left_out_is_found_with_the_reason(show):
    table = catalogue()[0]
    table = {"id": IDS, "embedding": table["embedding"], "status": ["ok"] * 89 + ["too_few_points"]}
    page = show(lcembed.map(table).html)
    assert "89 of 90 objects" in texts(page, "#about")[0]
    find(page, IDS[-1])
    assert chosen(page) == IDS[-1]
    assert texts(page, "#note") == ["Not on the map. It has nothing to compare: its status is too_few_points."]

    drawn = lcembed.map(table["embedding"], sample=30)
    page = show(drawn.html)
    assert "a sample of 30 of 90 objects" in texts(page, "#about")[0]
    assert texts(page, "#note") == ["The map was made without curves."]
    find(page, str(min(set(range(90)) - set(drawn.places["id"]))))
    assert texts(page, "#note") == ["Not on the map. It is outside the sample that the map shows."]


def test_an_id_that_had_no_room_in_the_page_is_not_called_missing(show):
    table = {"id": [f"{star}{'x' * 10_000}" for star in range(500)], "embedding": np.arange(1000.0).reshape(500, 2)}
    page = show(lcembed.map(table, sample=5).html)
    page.fill("#search", "y")
    assert texts(page, "#list-title") == ["Not on the map"]
    assert texts(page, "#list-note")[0].startswith("If it is in the table, it is outside the sample.")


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


def test_a_period_that_the_map_searched_for_is_shown(show):
    random = np.random.default_rng(1)
    time = 59_000 + np.sort(random.uniform(0, 50, 150))
    page = show(map_of_curves(time, 17 + 0.3 * (time / PERIOD % 1) + random.normal(0, 0.01, (2, 150))).html)
    period = re.search(r"period ([\d.]+) days", texts(page, "#facts")[0])[1]
    assert float(period) == pytest.approx(PERIOD, rel=1e-3) and f"phase, P = {period} d" in labels(page, "#fold")
    assert texts(page, "#note") == ["The map searched for this period."] and "period" in texts(page, "#colour option")


@pytest.mark.parametrize("columns", [{}, {"period": [PERIOD] * 2, "variability": ["transient", "periodic"]}])
def test_a_transient_shows_its_fit_and_no_fold(show, columns):
    """The table says which object is a transient, or else the map finds out."""
    random = np.random.default_rng(4)
    time = 59_000 + np.sort(random.uniform(0, 1000, 300))
    nova = -2.5 * np.log10(1 + 8 / (np.exp((59_400 - time) / 3) + np.exp((time - 59_400) / 20)))
    mag = 18 + np.stack([nova, 0.3 * (time / PERIOD % 1)]) + random.normal(0, 0.01, (2, 300))
    page = show(map_of_curves(time, mag, **columns).html)
    find(page, "1")
    assert labels(page, "#fold")[-2].startswith("phase")
    find(page, "0")
    assert texts(page, "#note")[0].startswith("A transient.") and labels(page, "#fold")[-2] == "MJD, with the fit"
    fit = page.evaluate("curvesOf(0).bands[0].fit")
    times, values = (np.array([point[key] for point in fit]) for key in ["time", "value"])
    assert 59_360 < times[0] < 59_400 and 59_430 < times[-1] < 59_550
    during = (times[0] < time) & (time < times[-1])
    assert np.median(abs(np.interp(time[during], times, values) - mag[0, during])) < 0.05
    # The line has no gaps, unlike the few points under it.
    assert runs(ink(page, "#fold").any(axis=0)) <= 5 < during.sum() / 3


def test_thinning_keeps_a_flare_and_the_range_follows_the_bulk(show):
    mag = np.random.default_rng(2).uniform(16.99, 17.01, (2, 20_000))
    mag[0, 7001:7004] = [14, 15, 16]
    page = show(map_of_curves(59_000 + np.arange(20_000) / 100, mag, period=[PERIOD] * 2).html)
    find(page, "0")
    assert re.fullmatch(r"3,9\d\d of 20,000 points are drawn.*outside the range: 3\.", texts(page, "#note")[0])
    assert min(value_ticks(page, "#curve")) > 16.98 and runs(ink(page, "#curve")[:5].any(axis=0)) == 1
    page.check("#strays")
    assert min(value_ticks(page, "#curve")) == 14 and runs(ink(page, "#curve").any(axis=1)) == 4


def test_a_narrow_eclipse_stays_in_the_range_and_a_bad_night_does_not(show):
    random = np.random.default_rng(3)
    time = 59_000 + np.sort(random.uniform(0, 3000, 400))
    time[101:103] = time[100] + [1e-5, 2e-5]
    mag = random.uniform(16.98, 17.02, (2, 400))
    mag[0, time / PERIOD % 1 < 0.02] += 1
    mag[1, 100:103] += 1
    page = show(map_of_curves(time, mag, period=[PERIOD] * 2).html)
    find(page, "0")
    assert max(value_ticks(page, "#fold")) == 18 and texts(page, "#note") == [""]
    find(page, "1")
    assert max(value_ticks(page, "#fold")) < 17.1 and texts(page, "#note")[0].endswith("range: 3.")


def test_numbers_ids_and_axis_labels_are_whole(show):
    ids = 5_853_498_713_190_525_696 + np.arange(3)
    table = {"id": ids, "embedding": np.eye(3), "period": [PERIOD] * 3, "ra": [150.8519] * 3, "source": ids + 7}
    time = np.tile(2_459_000.5 + np.linspace(0, 0.3, 50), (3, 1))
    flux = np.array([[1_234_567.0], [2e-17], [-3e43]]) * (1 + 1e-3 * np.sin(40 * time))
    page = show(lcembed.map(table, {"id": ids, "time": time, "flux": flux}, colour="ra,source").html)
    assert page.locator("#list .name > *").evaluate_all("all => all.every((one) => one.scrollWidth <= one.clientWidth)")
    assert sorted(copied_ids(page)) == list(ids)
    for star, level in zip(ids, flux.mean(axis=1), strict=True):
        find(page, str(star))
        assert f"ra 150.8519 · source {star + 7} " in texts(page, "#facts")[0]
        assert {"MJD", "59000.2"} <= set(labels(page, "#curve"))
        ticks = value_ticks(page, "#curve")
        assert len(set(ticks)) == len(ticks) >= 2 and np.allclose(ticks, level, rtol=2e-3, atol=0)
        drawn = page.locator("aside canvas").evaluate_all("all => all.flatMap((canvas) => canvas.labels)")
        assert [label["text"] for label in drawn if not label["isWhole"]] == []


def test_a_notebook_shows_the_page_in_a_frame(show, drawn):
    page = show('<meta charset="utf-8">' + drawn._repr_html_())
    frame, history = page.frame_locator("iframe"), page.evaluate("history.length")
    frame.locator("#search").fill(ODD_IDS[3])
    frame.locator("#list .row").click()
    assert chosen(frame) == ODD_IDS[3] and page.evaluate("history.length") == history
    assert copied_ids(page, frame) == [ODD_IDS[3]]
    assert as_a_spreadsheet_shows(saved_rows(page, frame)[1][0]) == ODD_IDS[3]
    frame.locator("#fold").click()
    expect(frame.locator("#enlarged-plot")).to_be_visible()
