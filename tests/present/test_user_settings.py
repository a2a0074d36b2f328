"""Pictures under a user's own matplotlib settings."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot
from support import simulated

import logitlab as ll

DATA = simulated().rename(columns={"z": "cost_%$"}).replace({"f": {"a": "$a_#$"}})
FORMULA = "y ~ log(`cost_%$`) + f"
# TeX fails on these labels, whether it is installed or not.
TEX = {"text.usetex": True, "text.parse_math": False}
DARK = {"figure.facecolor": "black", "axes.facecolor": "black", "savefig.facecolor": "black", "text.color": "white"}
OTHERS = {"font.size": 30, "svg.image_inline": False, "savefig.bbox": "tight", "savefig.transparent": True}


def pixels(figure):
    figure.savefig(image := io.BytesIO(), format="rgba")
    return image.getvalue()


def test_a_report_is_the_same_under_any_settings():
    fit = ll.fit(FORMULA, DATA)
    fit.report("report.html", seed=1)
    usual = re.findall(r"data:image[^\"]+", Path("report.html").read_text("utf-8"))
    with matplotlib.rc_context(TEX | DARK | OTHERS):
        before = dict(matplotlib.rcParams)
        fit.report("report.html", seed=1)
        assert dict(matplotlib.rcParams) == before
    assert re.findall(r"data:image[^\"]+", Path("report.html").read_text("utf-8")) == usual != []


@pytest.mark.parametrize("make", [lambda fit: fit.effect("cost_%$", by="f"), lambda fit: fit.odds_ratios()])
def test_a_picture_is_the_same_under_tex_and_dark_colours(make):
    result = make(ll.fit(FORMULA, DATA))
    usual = pixels(ll.plot(result))
    with matplotlib.rc_context(TEX | DARK):
        assert pixels(ll.plot(result)) == usual


def test_a_picture_keeps_the_users_font():
    with matplotlib.rc_context({"font.family": "serif"}):
        assert ll.plot(ll.fit(FORMULA, DATA).effect("f")).axes[0].xaxis.label.get_family() == ["serif"]


def test_labels_stay_text_on_axes_that_were_made_for_tex():
    with matplotlib.rc_context(TEX):
        figure = matplotlib.figure.Figure()
        ll.plot(ll.fit(FORMULA, DATA).effect("f", by="cost_%$"), ax=figure.subplots())
        assert pixels(figure)
        assert not any(text.get_usetex() for text in figure.findobj(matplotlib.text.Text) if text.get_text())


def test_threads_leave_the_settings_as_they_were():
    effect = ll.fit(FORMULA, DATA).effect("f")
    with matplotlib.rc_context(TEX), ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: pixels(ll.plot(effect)), range(3)))) == 1
        assert matplotlib.rcParams["text.usetex"]


def test_show_hands_the_figure_to_pyplot_once(monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append([pyplot.figure(n) for n in pyplot.get_fignums()]))
    pyplot.close("all")
    effect = ll.fit(FORMULA, DATA).effect("f")
    figure = ll.plot(effect)
    assert not pyplot.get_fignums()
    figure.show()
    figure.show()
    pyplot.close(figure)
    figure.show()
    pyplot.close(figure)
    assert shown == [[figure]] * 3
    assert pixels(figure) == pixels(ll.plot(effect))
