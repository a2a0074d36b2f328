"""Moran's I against all pairs written out, its size under true models, and distances on the Earth."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.spatial.distance import cdist
from support import SHARED, as_single_trials, close, data

import logitlab as ll
from logitlab.analysis.checks.autocorrelation import autocorrelation, coordinates_of
from logitlab.analysis.checks.residuals import Observed
from logitlab.cli.app import run

XY = ("east", "north")


def plots(seed, places=80, rows=1, trials=1, intercept=0.0, patches=0.0, plot_sd=0.0):
    """The predictor varies smoothly over the map, as elevation does."""
    random = np.random.default_rng(seed)
    plot = np.repeat(np.arange(places), rows)
    east, north = random.random((2, places))[:, plot]
    x = np.sin(5 * east) + np.cos(4 * north) + random.normal(0, 0.2, len(plot))
    eta = intercept + x + patches * np.sin(9 * east) * np.sin(9 * north) + random.normal(0, plot_sd, places)[plot]
    events = random.binomial(trials, special.expit(eta))
    return pd.DataFrame({"k": events, "n": trials, "x": x, "east": east, "north": north, "plot": plot})


def spatial(fit, names=XY, degrees=None):
    """The test alone, without the rest of a check."""
    observed = Observed.of(fit._fitted, fit._fitted.sample, fit._fitted.estimate)
    return autocorrelation(fit._fitted, observed, False, coordinates_of(fit._fitted, names, degrees), 99, 1, None)


def by_all_pairs(distances, residuals):
    ranks = distances.argsort(axis=1).argsort(axis=1)
    centred = residuals - residuals.mean()
    return centred @ (((ranks >= 1) & (ranks <= 8)) / 8) @ centred / (centred @ centred)


def test_the_statistic_and_the_correlogram_are_those_of_all_pairs():
    frame = plots(1, 300, patches=3)
    fit = ll.fit("k ~ x", frame)
    found = fit.check(seed=1, coordinates=XY, replicates=99).spatial
    residuals, distances = fit.residuals().table["response"].to_numpy(), cdist(frame[list(XY)], frame[list(XY)])
    close(found.statistic, by_all_pairs(distances, residuals), 1e-6)
    scaled = (residuals - residuals.mean()) / residuals.std()
    for _, row in found.correlogram.iterrows():
        pairs = (distances > row["from"]) & (distances <= row["to"])
        close([row["pairs"], row["statistic"]], [pairs.sum() / 2, np.outer(scaled, scaled)[pairs].mean()], 1e-5)
    assert found.p < 1e-4
    assert 0.1 < found.block_size < 0.35  # A patch is pi / 9 wide.


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_forest_fires_are_autocorrelated():
    fit = ll.fit("fire ~ eleva + distcity", data("forest_fire.csv"))
    check = fit.check(seed=1, coordinates=("xcoord", "ycoord"), replicates=99)
    assert check.spatial.statistic == pytest.approx(0.2129258754, abs=1e-7)  # ape::Moran.I, with the same weights.
    assert "spatial autocorrelation" in [problem.check for problem in check.problems]
    assert not any("link=" in problem for problem in check.problems)


@pytest.mark.parametrize(
    "design",
    [{}, {"places": 300, "intercept": -3}, {"places": 40, "rows": 5}, {"places": 40, "trials": 12}],
    ids=["plain", "rare", "repeated", "counts"],
)
def test_p_is_uniform_under_a_true_model(design):
    p = np.array([spatial(ll.fit("cbind(k, n - k) ~ x", plots(seed, **design))).p for seed in range(60)])
    assert np.sum(p <= 0.05) <= 8  # The 99.7% point of the binomial.
    assert abs(p.mean() - 0.5) < 0.12  # Three standard errors.


def test_a_group_term_is_no_autocorrelation_but_patches_of_groups_are():
    p = [spatial(ll.fit("k ~ x + (1 | plot)", plots(1, 80, 6, patches=size, plot_sd=1))).p for size in (0, 4)]
    assert p[0] > 0.05
    assert p[1] < 0.01


def test_counts_weights_and_the_order_of_rows_change_nothing():
    counts = plots(2, trials=4, patches=1)
    single = as_single_trials(counts).sample(frac=1, random_state=1)
    weighted = single.groupby(["y", "x", *XY]).size().rename("w").reset_index()
    fits = ll.fit("k ~ x", counts, trials="n"), ll.fit("y ~ x", single), ll.fit("y ~ x", weighted, weights="w")
    first, *others = map(spatial, fits)
    for other in others:
        close([other.statistic, other.block_size], [first.statistic, first.block_size], 1e-6)
        assert abs(other.p - first.p) < 0.2  # Three standard errors of the difference, with 99 simulations each.


def test_degrees_give_great_circles_across_the_date_line():
    frame = plots(3, 200, patches=3)
    frame = frame.assign(lon=(170 + 20 * frame["east"] + 180) % 360 - 180, lat=65 + 7 * frame["north"])
    fit = ll.fit("k ~ x", frame)
    lon, lat = (np.radians(frame[name].to_numpy()) for name in ("lon", "lat"))
    haversine = np.sin((lat[:, None] - lat) / 2) ** 2
    haversine += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon[:, None] - lon) / 2) ** 2
    km = 2 * 6371.0088 * np.arcsin(np.sqrt(haversine))
    for found in (spatial(fit, ("lon", "lat"), True), spatial(fit, ("lat", "lon"))):
        close(found.statistic, by_all_pairs(km, fit.residuals().table["response"].to_numpy()), 1e-6)
        last = found.correlogram.iloc[-1]
        close(last["distance"], km[(km > last["from"]) & (km <= last["to"])].mean())
    assert not spatial(fit, ("lon", "lat"), False).degrees
    # The region is 780 km high, and from 690 to 940 km wide.
    assert 4 <= len(fit.validate(ll.spatial_blocks("lon", "lat", 470, degrees=True), seed=1).folds) <= 5


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"coordinates": "east"}, "two columns"),
        ({}, {"degrees": True}, "needs coordinates"),
        ({"north": lambda frame: frame["north"] * 1e6}, {"coordinates": XY, "degrees": True}, "not a longitude"),
        ({"east": lambda frame: frame["east"].where(frame.index != 4)}, {"coordinates": XY}, "missing in row 5"),
        ({"east": 1.0, "north": lambda frame: frame.index % 4}, {"coordinates": XY}, "at 4 places"),
    ],
)
def test_bad_coordinates_are_refused(change, options, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.fit("k ~ x", plots(4).assign(**change)).check(**options)


def test_the_commands_and_the_report_take_coordinates(tmp_path, capsys):
    plots(1, 300, patches=3).to_csv(file := tmp_path / "plots.csv")
    common = [str(file), "k ~ x", "--coordinates", *XY, "--seed", "1"]
    assert run(["check", *common, "--plot", str(tmp_path / "map.png"), "--picture", "spatial"]) == 0
    assert "s(east, north, k = 60)" in " ".join(capsys.readouterr().out.split())
    assert run(["report", *common, "-o", str(tmp_path / "page.html")]) == 0
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "distances at which places are still alike" in text
    assert "whole squares of side" in text
