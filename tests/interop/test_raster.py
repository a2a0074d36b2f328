import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run
from logitlab.interop import mapper, raster

DATA = simulated().assign(cover=lambda frame: frame["w"] * 10)
GRID = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 7_000_000)}
SHAPE = (300, 530)
LEGEND = {"f": {1: "a", 2: "b", 3: "c"}}
RANDOM = np.random.default_rng(0)
X, Z, F = RANDOM.normal(size=SHAPE), RANDOM.uniform(1, 5, SHAPE), RANDOM.integers(1, 4, SHAPE).astype(np.uint8)


def write(name, values, **more):
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    with rasterio.open(name, "w", count=count, height=height, width=width, dtype=values.dtype, **GRID | more) as file:
        file.write(values)
    return name


def read(name="map.tif"):
    with rasterio.open(name) as file:
        return file.read().reshape(file.count, -1).T


def expected(fit, columns, **options):
    flat = {name: np.ravel(values) if np.ndim(values) else values for name, values in columns.items()}
    return fit.predict(flat, **options)[list(mapper.BANDS)].to_numpy(float, copy=True)


def changed(values, value, at=(270, 300)):
    values = values.copy()
    values[at] = value
    return values


@pytest.fixture(autouse=True)
def _several_windows_across(monkeypatch):
    monkeypatch.setattr(mapper, "_TILES_ACROSS", 1)
    monkeypatch.setattr(mapper, "_VALUES_READ_AT_ONCE", 6 * 256**2)
    monkeypatch.setattr(mapper, "_CELLS_AT_ONCE", 30_000)
    monkeypatch.setattr(raster, "_PREVIEW_CELLS", 80)


def test_every_cell_equals_predict_and_the_grid_and_no_data_are_kept():
    fit = ll.fit("y ~ poly(x, 2) + log(z) * f + n", DATA)
    x, f = changed(X, np.nan), changed(F, 255, np.s_[:256, :256])
    layers = {"x": write("x.tif", x), "z": write("z.tif", changed(Z, -9999, 5), nodata=-9999), "n": 3}
    result = ll.predict_raster(fit, layers | {"f": write("f.tif", f, nodata=255)}, "map.tif", codes=LEGEND, level=0.8)
    wanted = expected(fit, {"x": X, "z": Z, "f": np.array(list("-abc"))[F], "n": 3}, level=0.8)
    wanted[(np.isnan(x) | (f == 255) | (np.arange(300) == 5)[:, None]).ravel()] = np.nan
    close(read(), wanted, 1e-7, 0, gaps=True)
    with rasterio.open("map.tif") as file:
        assert (file.crs, file.transform, file.descriptions) == (GRID["crs"], GRID["transform"], mapper.BANDS)
        assert (file.profile["tiled"], file.profile["compress"]) == (True, "deflate")
        assert file.read(1, masked=True).count() == result.predicted
        close(result.preview, file.read()[:, ::7, ::7], 0, 0, gaps=True)
    assert result.extrapolated == np.nansum(wanted[:, 3]) > 0
    assert result.mean_probability == pytest.approx(np.nanmean(wanted[:, 0]))
    assert f"{result.predicted:,} cells" in repr(result)


def test_an_average_of_models_is_mapped_as_it_predicts():
    average = ll.average([ll.fit(formula, DATA) for formula in ("y ~ x", "y ~ x + f", "y ~ x + log(z)")])
    x, z, f = X[:20], Z[:20], F[:20]
    layers = {"x": write("x.tif", x), "z": write("z.tif", z), "f": write("f.tif", f)}
    wanted = expected(average, {"x": x, "z": z, "f": np.array(list("-abc"))[f]})
    ll.predict_raster(average, layers, "map.tif", codes=LEGEND)
    close(read(), wanted, 1e-7, 0)
    average.save("average.json")
    assert run(shlex.split("map average.json x=x.tif z=z.tif f=f.tif --codes f=1:a,2:b,3:c -o saved.tif")) == 0
    close(read("saved.tif"), wanted, 1e-7, 0)


def test_packed_values_bands_numeric_classes_text_constants_and_intervals():
    fit = ll.fit("y ~ x + z + factor(cover) + f", DATA, interval="n", link="cloglog")
    packed = np.rint(X * 100).astype(np.int16)
    with rasterio.open(write("x.tif", packed), "r+") as file:
        file.scales, file.offsets = [0.01], [0.5]
    with rasterio.open(write("stack.tif", np.array([F * 10.0, Z, Z + 1])), "r+") as file:
        file.descriptions = ("cover", "second", "third")
    layers = {"x": Path("x.tif"), "cover": "stack.tif", "z": ("stack.tif", 2), "t": ("stack.tif", "third"), "f": "b"}
    ll.predict_raster(fit, layers, "map.tif", interval="t")
    columns = {"x": packed * 0.01 + 0.5, "cover": F * 10, "z": Z, "t": Z + 1, "f": "b"}
    close(read(), expected(fit, columns, interval="t"), 1e-7, 0)


def test_without_a_level_there_is_one_band():
    fit = ll.fit("y ~ x", DATA)
    result = ll.predict_raster(fit, {"x": write("x.tif", X)}, "map.tif", level=None)
    close(read(), expected(fit, {"x": X})[:, :1], 1e-7, 0)
    assert ll.plot(result).axes[0].get_xlim()[0] == 500_000


@pytest.mark.parametrize("target", [None, "typical", "population"])
def test_group_terms_take_a_layer_of_groups(target):
    data = DATA.assign(g=np.arange(400) % 20)
    fit = ll.fit("k ~ x + (1 | g)", data.assign(k=data["k"] * (data["g"] % 3 > 0)), trials="n")
    x, g = X[:20, :30], RANDOM.integers(-1, 25, (20, 30)).astype(np.int16)
    ll.predict_raster(fit, {"x": write("x.tif", x), "g": write("g.tif", g, nodata=-1)}, "map.tif", target=target)
    close(read(), expected(fit, {"x": x, "g": g}, target=target), 1e-6, 0)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (lambda: {"z": write("z.tif", Z[1:])}, r'"z" \(z.tif\) is not on the grid of "x".*530 × 299'),
        (lambda: {"z": write("z.tif", Z, crs="EPSG:32634")}, '"z".*EPSG:32634'),
        (lambda: {"z": write("z.tif", Z, transform=Affine(30, 0, 500_015, 0, -30, 7e6))}, '"z".*500015'),
        (lambda: {"f": write("f.tif", changed(F, 9))}, r'"f" \(f.tif\) has the unknown class code 9'),
        (lambda: {"f": "d"}, 'constant "d" for "f" is not a level'),
        (lambda: {"z": write("z.tif", changed(Z, 0))}, r'"z".*log\(z\).*x = 509015, y = 6991885 \(row 271, column 301'),
        (lambda: {"x": write("x.tif", changed(X, np.inf))}, '"x".*row 271'),
        (lambda: {"z": "absent.tif"}, 'no file "absent.tif" for the layer "z"'),
        (lambda: {"z": __file__}, 'Cannot open the layer "z"'),
        (lambda: {"z": write("z.tif", np.array([Z, Z]))}, '"z" has 2 bands'),
        (lambda: {"z": (write("z.tif", Z), 2)}, "no band 2"),
        (lambda: {"Z": 1}, 'no predictor "Z". Did you mean "z"'),
        (lambda: {"z": np.nan}, "finite"),
        (lambda: {"z": Z}, "must be a file"),
        (lambda: {"x": 0}, "no grid"),
    ],
)
def test_bad_layers_are_named_and_leave_the_old_map(layers, words):
    Path("map.tif").write_text("old")
    given = {"x": write("x.tif", X), "z": 2, "f": "a"} | layers()
    with pytest.raises(ll.LogitlabError, match=words):
        ll.predict_raster(ll.fit("y ~ x + log(z) + f", DATA), given, "map.tif", codes=LEGEND)
    assert Path("map.tif").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_other_slips():
    fit, layers = ll.fit("y ~ x + f", DATA), {"x": write("x.tif", X), "f": write("f.tif", F)}
    Path("cut.tif").write_bytes(Path("x.tif").read_bytes()[:500_000])
    for given, path, words in [
        ({"x": "x.tif"}, "map.tif", 'no layer for "f"'),
        (layers, "map.tif", "Say which level each code is"),
        (layers, "./x.tif", "is an input"),
        (layers, "map.png", "ends in .tif"),
        (layers, "absent/map.tif", "Could not write"),
        ({"x": "cut.tif", "f": "a"}, "map.tif", 'Cannot read the layer "x"'),
    ]:
        with pytest.raises(ll.LogitlabError, match=words):
            ll.predict_raster(fit, given, path)


def test_the_overviews_of_a_replaced_map_go_with_it():
    Path("map.tif.ovr").write_text("old")
    ll.predict_raster(ll.fit("y ~ x", DATA), {"x": write("x.tif", X)}, "map.tif")
    assert sorted(file.name for file in Path().iterdir()) == ["map.tif", "x.tif"]


def test_a_map_that_is_cut_short_is_noticed():
    ll.predict_raster(ll.fit("y ~ x", DATA), {"x": write("x.tif", X)}, "map.tif")
    raster._check_whole(Path("map.tif"))
    Path("map.tif").write_bytes(Path("map.tif").read_bytes()[:-10])
    with pytest.raises(OSError, match="cut short|TIFF"):
        raster._check_whole(Path("map.tif"))


@pytest.mark.parametrize(
    ("values", "words"),
    [(changed(X, -9999), "does not declare"), (X + 100, "units"), (X * np.nan, "the map is empty")],
)
def test_doubts(values, words):
    with pytest.warns(ll.LogitlabWarning, match=words):
        result = ll.predict_raster(ll.fit("y ~ x", DATA), {"x": write("x.tif", values)}, "map.tif")
    ll.plot(result, "uncertainty").savefig("preview.png")


def test_the_command(capsys):
    fit = ll.fit("y ~ x + z + f", DATA)
    fit.save("model.json")
    write("stack.tif", np.array([Z, X]))
    line = f"map model.json x=stack.tif:2 z=2.5 f={write('f.tif', F)} --codes f=1:a,2:b,3:c -o map.tif"
    assert run(shlex.split(f"{line} --plot map.png --format json")) == 0
    assert json.loads(capsys.readouterr().out)["predicted"] == X.size
    close(read(), expected(fit, {"x": X, "z": 2.5, "f": np.array(list("-abc"))[F]}), 1e-7, 0)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    for wrong, words in [("z=1", "twice"), ("x.tif", "NAME=FILE"), ("--plot a.txt", ".png")]:
        assert run(shlex.split(f"{line} {wrong}")) == 2
        assert words in capsys.readouterr().err


def test_the_codes_of_the_fit_are_empty_cells():
    fit = ll.fit("y ~ x + factor(w)", DATA, missing=[-999, -99.9, -9])
    level = DATA["w"].iloc[0]
    x, w = np.array([[0.5, -999, -99.9, 0.5]], np.float32), np.array([[level, level, level, -9]], np.int16)
    result = ll.predict_raster(fit, {"x": write("x.tif", x), "w": write("w.tif", w)}, "map.tif")
    assert not result.notes
    close(read()[0], expected(fit, {"x": [0.5], "w": [level]})[0], 1e-6)
    assert np.isnan(read()[1:]).all()


def test_the_end_of_signed_bytes_is_doubted():
    with pytest.warns(ll.LogitlabWarning, match="holds -128, which the file does not declare"):
        ll.predict_raster(ll.fit("y ~ x", DATA), {"x": write("x.tif", np.array([[1, -128]], np.int8))}, "map.tif")
