import base64
import io
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LEVELS = {"a": "<b>bold</b>", "b": "=1+1", "c": "</script><img src=x onerror=alert(1)>"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    frame = simulated().replace(LEVELS).rename(columns={"x": "$x^$", "z": "温度"}).assign(secret="private note")
    fit, path = ll.fit("y ~ `$x^$` + 温度 + f", frame), tmp_path_factory.mktemp("pages") / "report.html"
    before = dict(matplotlib.rcParams)
    fit.report(path, seed=1)
    assert dict(matplotlib.rcParams) == before
    return fit, path


def embedded(path, kind):
    return [
        base64.b64decode(data)
        for data in re.findall(rf'"data:{kind};base64,([^"]*)"', path.read_text("utf-8").replace("&#43;", "+"))
    ]


def test_users_text_stays_text_in_plots_and_tables(report):
    _, path = report
    drawn = " ".join(
        text for svg in embedded(path, r"image/svg\+xml") for text in ElementTree.fromstring(svg).itertext()
    )
    assert all(name in drawn for name in ("$x^$", "温度", "<b>bold</b>", "=1+1"))
    tables = [pd.read_csv(io.BytesIO(content), dtype=str) for content in embedded(path, "text/csv")]
    assert len(tables) > 3
    assert not any(str(cell).startswith("=") for table in tables for cell in table.to_numpy().ravel())
    assert "private note" not in path.read_text("utf-8")


@pytest.fixture
def page(report):
    if CHROMIUM is None:
        pytest.skip("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        tab, trouble = browser.new_page(viewport={"width": 375, "height": 700}), []
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda found: trouble.append(found))
        tab.on(
            "request", lambda request: request.url.startswith(("data:", report[1].as_uri())) or trouble.append(request)
        )
        tab.goto(report[1].as_uri())
        yield tab
        browser.close()
    assert trouble == []


def test_the_slider_shows_the_held_out_figures(page, report):
    for threshold in (0.2, 0.71):
        page.locator("#threshold").fill(str(round(100 * threshold) - 1))
        expected = report[0].validate(seed=1, threshold=threshold).held_out
        assert page.locator("#slider output").inner_text() == str(threshold)
        assert [float(text) for text in page.locator("[data-count]").all_inner_texts()] == list(
            expected.confusion.to_numpy().ravel()
        )
        point = page.locator("#slider circle").first
        close(
            [point.get_attribute("cx"), point.get_attribute("cy")],
            [44 + 220 * expected.commission, 224 - 200 * expected.sensitivity],
        )


def test_the_page_fits_a_phone_shows_text_as_typed_and_saves_its_parts(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert all(level in page.inner_text("body") for level in LEVELS.values())
    for button, start in (("PNG", b"\x89PNG"), ("SVG", b"<?xml"), ("CSV", b"\xef\xbb\xbf")):
        with page.expect_download() as download:
            page.get_by_text(button, exact=True).first.click()
        assert Path(download.value.path()).read_bytes().startswith(start)
    assert page.pdf().startswith(b"%PDF")


def recipe(path):
    import html

    return html.unescape(re.findall(r"<pre>(.*?)</pre>", Path(path).read_text("utf-8"), re.DOTALL)[-1])


def test_the_page_says_how_to_make_it_again():
    simulated(120).to_csv("data.csv", index=False)
    assert run(["report", str(Path("data.csv").resolve()), "k ~ x + f", "--trials", "n", "-o", "first.html"]) == 0
    first = Path("first.html").read_bytes()
    assert run(shlex.split(recipe("first.html"))[1:]) == 0
    assert Path("first.html").read_bytes() == first
    ll.fit("y ~ x", "data.csv", method=ll.Firth(flic=True), robust=ll.Cluster("z"), link="cloglog").report(
        "second.html"
    )
    second = Path("second.html").read_bytes()
    exec(recipe("second.html"))  # noqa: S102
    assert Path("second.html").read_bytes() == second


def test_a_model_without_rows_says_what_it_cannot_show():
    ll.from_coefficients("y ~ x", [0, 1], ranges={"x": (0, 3)}).report("page.html")
    assert Path("page.html").read_text("utf-8").count("a published equation has none") == 3


def test_a_report_must_be_named_as_a_page():
    with pytest.raises(ll.OptionError, match="must end in .html"):
        ll.fit("y ~ x", simulated()).report("data.csv")


def test_a_plot_goes_into_the_users_axes():
    from matplotlib.figure import Figure

    figure, fit = Figure(), ll.fit("y ~ x", simulated())
    left, right = figure.subplots(1, 2)
    assert ll.plot(fit.effect("x"), ax=left) is ll.plot(fit.evaluate(), ax=right) is figure
    assert (left.get_xlabel(), left.get_ylabel(), len(figure.axes)) == ("x", "Probability of y = 1", 6)
    assert "&lt;b&gt;" in ll.fit("y ~ f", simulated().replace(LEVELS))._repr_html_()
