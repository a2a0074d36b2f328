"""Smooths drawn, checked and mapped."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import close

import logitlab as ll


@cache
def orchids():
    return ll.fit("present ~ s(elevation) + s(x, y)", ll.example("orchids"))


def curve(truth, count=800):
    random = np.random.default_rng(1)
    x, z = random.random((2, count))
    return pd.DataFrame({"x": x, "z": z, "y": random.binomial(1, special.expit(truth(x)))})


def kinds_of_problem(fit):
    return {problem.check: problem for problem in fit.check(seed=1, replicates=19).problems}


def test_a_curve_is_the_link_less_a_constant_and_survives_saving(tmp_path):
    table = orchids().partial_effects().table
    own = table[table["smooth"] == "s(elevation)"]
    link = orchids().predict({"elevation": own["x"], "x": 505_000, "y": 5_105_000})["link"].to_numpy()
    assert np.ptp(link - own["estimate"]) < 1e-9
    assert ((own["lower"] < own["estimate"]) & (own["estimate"] < own["upper"])).all()
    orchids().save(tmp_path / "model.json")
    loaded = ll.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.partial_effects().table, table)
    assert [ax.get_xlabel() for ax in ll.plot(loaded).axes] == ["elevation", "x"]


def test_partial_residuals_are_the_curve_plus_the_working_residuals():
    frame = curve(lambda x: 2 * np.sin(6 * x))
    fit = ll.fit("y ~ s(x)", frame)
    rows, fitted = fit.partial_effects().shapes[0].rows, fit.predict()
    p = fitted["probability"]
    close(rows["residual"], fitted["link"] - fit.coef.iloc[0] + (frame["y"] - p) / (p * (1 - p)), 1e-6)


def test_a_surface_is_blank_and_flagged_only_far_from_the_data():
    surface = orchids().partial_effects().table.query("smooth == 's(x,y)'")
    # Nobody went east of 513,000 and north of 5,110,000, and a tenth of the region's side is 1,980 m.
    assert surface.query("x > 515_500 and y > 5_112_500")["estimate"].isna().all()
    assert surface.query("x < 514_000 or y < 5_111_000")["estimate"].notna().all()
    assert (orchids().predict(surface.assign(elevation=900))["extrapolated"] == surface["estimate"].isna()).all()
    assert not orchids().predict(ll.example("orchids"))["extrapolated"].any()


def test_the_gaps_of_a_factorial_design_are_not_far_from_it():
    fit = ll.fit("positive ~ te(temp, ph, k = 3)", ll.example("growth").query("temp not in (13, 25)"), trials="tubes")
    assert fit.partial_effects().table["estimate"].notna().all()


def test_check_suggests_a_smooth_then_a_larger_k_and_then_nothing():
    frame = curve(lambda x: 2 * np.sin(16 * x) + 8 * (x - 0.5) ** 2)
    assert "s(x) in its place" in kinds_of_problem(ll.fit("y ~ x", frame))["curvature"]
    assert "s(x, k = 10)" in kinds_of_problem(ll.fit("y ~ s(x, k = 5)", frame))["k too small"]
    assert not kinds_of_problem(ll.fit("y ~ s(x, k = 20) + s(z)", frame))


def test_smooths_that_duplicate_each_other_are_one_problem():
    frame = curve(lambda x: 2 * np.sin(6 * x)).assign(z=lambda own: np.exp(2 * own["x"]) + 0.1 * own["z"])
    check = ll.fit("y ~ s(x) + s(z)", frame).check(seed=1, replicates=19)
    assert [problem.check for problem in check.problems] == ["concurvity"]
    assert check.smooths["duplicated_by"].tolist() == ["s(z)", "s(x)"]


def write_elevation(path, corner=(500_000, 5_116_000), crs="EPSG:32632"):
    rasterio = pytest.importorskip("rasterio")
    grid = {"height": 80, "width": 100, "crs": crs, "transform": rasterio.Affine(200, 0, corner[0], 0, -200, corner[1])}
    with rasterio.open(path, "w", driver="GTiff", count=1, dtype="float32", **grid) as file:
        file.write(ll.example("landscape")["elevation"].to_numpy().reshape(80, 100), 1)
    return path


def mapped(fit, layers, folder, **options):
    return ll.predict_raster(fit, layers, folder / "map.tif", **options).preview.reshape(4, -1).T


def predicted(fit, cells):
    return fit.predict(cells)[["probability", "lower", "upper", "extrapolated"]].astype(float)


def test_a_map_gives_each_cell_its_own_coordinates(tmp_path):
    file, cells, plots = write_elevation(tmp_path / "z.tif"), ll.example("landscape"), ll.example("orchids")
    close(mapped(orchids(), {"elevation": file}, tmp_path), predicted(orchids(), cells), 1e-5)
    swapped, trend = ll.fit("present ~ te(y, x)", plots), ll.fit("present ~ elevation + x * y", plots)
    close(mapped(swapped, {}, tmp_path, mask=file), predicted(swapped, cells), 1e-5)
    close(mapped(trend, {"elevation": file}, tmp_path, coordinates=("x", "y")), predicted(trend, cells), 1e-5)


def test_a_projected_grid_gives_degrees_to_a_smooth_that_needs_them(tmp_path):
    file = write_elevation(tmp_path / "z.tif")
    from rasterio.warp import transform

    def in_degrees(frame):
        lon, lat = transform("EPSG:32632", "EPSG:4326", frame["x"].tolist(), frame["y"].tolist())
        return frame.assign(lon=lon, lat=lat)

    fit = ll.fit("present ~ elevation + s(lon, lat, degrees = TRUE)", in_degrees(ll.example("orchids")))
    close(mapped(fit, {"elevation": file}, tmp_path), predicted(fit, in_degrees(ll.example("landscape"))), 1e-5)


def test_a_grid_somewhere_else_is_refused(tmp_path):
    with pytest.raises(ll.DataError, match="one coordinate system"):
        mapped(orchids(), {"elevation": write_elevation(tmp_path / "z.tif", (0, 16_000))}, tmp_path)
