"""Rasters as GIS programs write them. Each map must equal `predict` on the values that the file stands for."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import Affine
from scipy.io import netcdf_file
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run

DATA = simulated().assign(dose=lambda frame: np.array([1, 2, 5])[frame["w"] - 1])
METRES, DEGREES = Affine(30, 0, 500_000, 0, -30, 4_000_000), Affine(0.5, 0, 10, 0, -0.5, 50)
SHAPE = (8, 10)
RANDOM = np.random.default_rng(0)
X, Z = RANDOM.uniform(-1, 1, SHAPE), RANDOM.integers(2, 5, SHAPE).astype(np.uint8)
CODES = RANDOM.integers(1, 4, SHAPE).astype(np.uint8)


def write(name, values, **more):
    values = np.reshape(values, (-1, *SHAPE))
    profile = {"crs": "EPSG:32633", "transform": METRES, "count": len(values), "dtype": values.dtype} | more
    with rasterio.open(name, "w", height=SHAPE[0], width=SHAPE[1], **profile) as file:
        file.write(values)
    return name


def assert_map_is(fit, columns, empty=False):
    wanted = fit.predict({name: np.ravel(values) for name, values in columns.items()})["probability"]
    with rasterio.open("map.tif") as file:
        close(file.read(1).ravel(), np.where(np.ravel(empty), np.nan, wanted), 1e-6, 0, gaps=True)


@pytest.mark.parametrize("fourth", [CODES % 2, CODES * 0, (CODES - 1) * 127 + (CODES == 3)], ids=["0/1", "0", "0-255"])
def test_a_fourth_band_of_data_hides_no_cell(fourth):
    fit = ll.fit("y ~ z", DATA)
    ll.predict_raster(fit, {"z": (write("stack.tif", [Z, Z, Z, fourth.astype(np.uint8)]), 1)}, "map.tif")
    assert_map_is(fit, {"z": Z})


def test_transparency_hides_cells_unless_it_is_a_layer():
    alpha = np.where(CODES == 1, 0, 255).astype(np.uint8)
    fit = ll.fit("y ~ z", DATA)
    for name in (write("rgba.tif", [Z, Z, Z, alpha]), write("grey.tif", [Z, alpha], alpha="yes")):
        result = ll.predict_raster(fit, {"z": (name, 1)}, "map.tif")
        assert_map_is(fit, {"z": Z}, empty=alpha == 0)
        assert [note.code for note in result.notes] == ["transparency"]
    fit = ll.fit("y ~ z + wet", DATA.assign(wet=255 * (DATA["x"] > 0)))
    ll.predict_raster(fit, {"z": ("rgba.tif", 1), "wet": ("rgba.tif", 4)}, "map.tif")
    assert_map_is(fit, {"z": Z, "wet": alpha})


@pytest.mark.filterwarnings("error")
def test_four_bands_with_a_no_data_value():
    fit = ll.fit("y ~ z", DATA)
    ll.predict_raster(fit, {"z": (write("stack.tif", [Z, Z, Z, CODES % 2], nodata=3), 1)}, "map.tif")
    assert_map_is(fit, {"z": Z}, empty=Z == 3)


@pytest.mark.parametrize(("code", "transform"), [(3035, METRES), (3006, METRES), (4326, DEGREES), (4258, DEGREES)])
@pytest.mark.parametrize(("driver", "name"), [("AAIGrid", "z.asc"), ("HFA", "z.img"), ("netCDF", "z.nc")])
def test_one_coordinate_system_as_two_formats_spell_it(code, transform, driver, name):
    grid = {"crs": f"EPSG:{code}", "transform": transform}
    rasterio.shutil.copy(write("z.tif", Z.astype(np.int16), **grid), name, driver=driver)
    fit = ll.fit("y ~ x + z", DATA)
    assert ll.predict_raster(fit, {"x": write("x.tif", X, **grid), "z": name}, "map.tif").crs == grid["crs"]
    assert_map_is(fit, {"x": X, "z": Z})


@pytest.mark.parametrize(
    ("crs", "words"),
    [
        ("EPSG:23033", "EPSG:23033, not EPSG:32633"),  # The same zone on another datum.
        ("+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500010 +datum=WGS84", "x_0=500010.*, not EPSG:32633"),
        ("EPSG:4326", "EPSG:4326, not"),
        (CRS.from_wkt('LOCAL_CS["site",UNIT["metre",1]]'), "site"),
        (None, "not set"),
    ],
)
def test_coordinate_systems_that_differ_are_refused(crs, words):
    with pytest.raises(ll.DataError, match=words):
        ll.predict_raster(ll.fit("y ~ x + z", DATA), {"x": write("x.tif", X), "z": write("z.tif", Z, crs=crs)}, "m.tif")


def write_netcdf(name, **variables):
    """On the grid `DEGREES`, with the south first and no coordinate system, as climate data come."""
    with netcdf_file(name, "w") as file:
        axes = {"time": [0.0, 1.0], "lat": 46.25 + np.arange(8) / 2, "lon": 10.25 + np.arange(10) / 2}
        for (axis, values), units in zip(axes.items(), ("days", "degrees_north", "degrees_east"), strict=True):
            file.createDimension(axis, len(values))
            file.createVariable(axis, "d", (axis,))[:] = values
            file.variables[axis].units = units
        for variable, (values, attributes) in variables.items():
            stored = file.createVariable(variable, values.dtype, tuple(axes)[-values.ndim :])
            stored[:] = values[..., ::-1, :]
            for key, value in attributes.items():
                setattr(stored, key, value)
    return name


def test_the_variables_of_a_netcdf_file():
    classes = {"flag_values": np.array([1, 2, 3], np.int16), "flag_meanings": "c a b"}
    file = write_netcdf("a:b c.nc", x=(X, {}), rain=(np.array([Z * 0.0, Z]), {}), soil=(CODES.astype("h"), classes))
    fit, columns = ll.fit("y ~ x + z + f", DATA), {"x": X, "z": Z, "f": np.array(list("-cab"))[CODES]}
    layers = {"x": file, "z": (file, "rain", 2), "f": (file, "soil")}
    assert ll.predict_raster(fit, layers, "map.tif").crs == "EPSG:4326"
    assert_map_is(fit, columns)
    for z in (write("z.tif", Z, crs="EPSG:4326", transform=DEGREES), (write_netcdf("one.nc", z=(Z * 1.0, {})), "z")):
        ll.predict_raster(fit, layers | {"z": z}, "map.tif")
        assert_map_is(fit, columns)
    fit.save("model.json")
    Path("map.tif").unlink()
    assert run(shlex.split(f"map model.json 'x={file}' 'z={file}:rain:2' 'f={file}:soil' -o map.tif")) == 0
    assert_map_is(fit, columns)
    for z, words in [
        (file, 'no variable "z".*"soil"'),
        ((file, "Rain"), 'Did you mean "rain"'),
        ((file, "rain"), r'2 bands.*\(file, "rain", 1\)'),
        (("z.tif", "rain", 1), 'no variable "rain"'),
    ]:
        with pytest.raises(ll.OptionError, match=words):
            ll.predict_raster(fit, layers | {"z": z}, "map.tif")


def with_description(description, values=CODES):
    xml = f'<PAMDataset><PAMRasterBand band="1">{description}</PAMRasterBand></PAMDataset>'
    write("classes.tif", values)
    Path("classes.tif.aux.xml").write_text(xml, encoding="utf-8")
    return "classes.tif"


def categories(*names):
    return "<CategoryNames>" + "".join(f"<Category>{name}</Category>" for name in ("", *names)) + "</CategoryNames>"


def attribute_table(**columns):
    fields = "".join(
        f'<FieldDefn index="{at}"><Name>{name}</Name><Type>{2 * isinstance(cells[0], str)}</Type><Usage>0</Usage>'
        "</FieldDefn>"
        for at, (name, cells) in enumerate(columns.items())
    )
    rows = "".join(
        f'<Row index="{at}">' + "".join(f"<F>{cell}</F>" for cell in row) + "</Row>"
        for at, row in enumerate(zip(*columns.values(), strict=True))
    )
    return f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>"


@pytest.mark.parametrize(
    ("formula", "name", "description", "meanings"),
    [
        ("y ~ f", "f", categories("c", "a", "b"), "cab"),
        ("y ~ f", "f", attribute_table(Value=[3, 1, 2], Count=[1, 2, 3], Other=list("axy"), Soil=list("bca")), "cab"),
        ("y ~ factor(w)", "w", categories(3, 1, 2), [3, 1, 2]),  # Names that are numbers, and not the codes.
        ("y ~ factor(w)", "w", categories("oak", "ash", "elm"), [1, 2, 3]),  # The table holds the codes.
        ("y ~ dose", "dose", categories(1, 2, 5), [1, 2, 5]),
        ("k ~ 1 + (1 | f)", "f", categories("c", "new", "b"), ["c", "new", "b"]),
    ],
)
def test_classes_are_read_by_the_names_in_the_file(formula, name, description, meanings):
    fit = ll.fit(formula, DATA, trials="n" if formula.startswith("k") else None)
    ll.predict_raster(fit, {name: with_description(description)}, "map.tif")
    assert_map_is(fit, {name: np.array(list(meanings))[CODES - 1]})


def test_names_that_disagree_with_the_model_or_with_codes():
    fit = ll.fit("y ~ f", DATA)
    with pytest.warns(ll.LogitlabWarning, match='1 "b" and 2 "a", but codes= says otherwise'):
        ll.predict_raster(
            fit, {"f": with_description(categories(*"bac"))}, "map.tif", codes={"f": dict(enumerate("-abc"))}
        )
    assert_map_is(fit, {"f": np.array(list("-abc"))[CODES]})
    with pytest.raises(ll.DataError, match=r'code 2 \("Björk"\).*codes='):
        ll.predict_raster(fit, {"f": with_description(categories("a", "Björk", "c"))}, "map.tif")
    with pytest.warns(ll.LogitlabWarning, match='holds classes .*"oak".*takes numbers'):
        ll.predict_raster(ll.fit("y ~ w", DATA), {"w": with_description(categories("oak", "ash", "elm"))}, "map.tif")


def control_points(east=0):
    cells = [(0, 0), (0, 10), (8, 0), (8, 10)]
    return [GroundControlPoint(row, column, 500_000 + 30 * column + east, 4e6 - 30 * row) for row, column in cells]


def test_control_points_are_compared_and_kept():
    fit, placed = ll.fit("y ~ x + z", DATA), {"transform": None, "gcps": control_points()}
    layers = {"x": write("x.tif", X, **placed), "z": write("z.tif", Z, **placed)}
    result = ll.predict_raster(fit, layers, "map.tif")
    assert_map_is(fit, {"x": X, "z": Z})
    close(result.transform, METRES[:6], atol=1e-6)
    with rasterio.open("map.tif") as file:
        points, crs = file.gcps
    assert crs == "EPSG:32633"
    assert [(p.row, p.col, p.x, p.y) for p in points] == [(p.row, p.col, p.x, p.y) for p in control_points()]
    for other in ({"transform": None, "gcps": control_points(east=5000)}, {}):
        with pytest.raises(ll.DataError, match="other control points"):
            ll.predict_raster(fit, layers | {"z": write("z.tif", Z, **other)}, "map.tif")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_model_of_the_sensor_is_compared_and_kept():
    def sensor(latitude):
        ones = [1.0] + [0.0] * 19
        rpcs = RPC(0, 1, latitude, 1, ones, ones, 0, 1, 10, 1, ones, ones, 0, 1)
        return {"crs": None, "transform": None, "rpcs": rpcs}

    fit, layers = (
        ll.fit("y ~ x + z", DATA),
        {"x": write("x.tif", X, **sensor(50)), "z": write("z.tif", Z, **sensor(50))},
    )
    ll.predict_raster(fit, layers, "map.tif")
    with rasterio.open("map.tif") as file:
        assert file.rpcs.lat_off == 50
    with pytest.raises(ll.DataError, match="sensor"):
        ll.predict_raster(fit, layers | {"z": write("z.tif", Z, **sensor(51))}, "map.tif")


@pytest.mark.parametrize(
    ("code", "dtype"),
    [(65535, "u2"), (65535, "f4"), (32767, "i2"), (-9999, "i2"), (2**32 - 1, "u4"), (-3.4e38, "f4"), (9.97e36, "f4")],
)
def test_a_sure_code_for_no_data_leaves_its_cells_empty(code, dtype):
    fit, empty = ll.fit("y ~ log(z)", DATA), CODES == 1
    stored = Z.astype(dtype)
    stored[empty] = code
    with pytest.warns(ll.LogitlabWarning, match=f"in {empty.sum()} cells.*does not declare.*left empty"):
        ll.predict_raster(fit, {"z": write("z.tif", stored)}, "map.tif")
    assert_map_is(fit, {"z": Z}, empty)


def test_a_code_that_may_be_a_measurement_is_kept():
    fit, lone = ll.fit("y ~ z", DATA), np.where(CODES == 1, 255, Z).astype(np.uint8)
    with pytest.warns(ll.LogitlabWarning, match="holds 255.*taken as a value"):
        ll.predict_raster(fit, {"z": write("z.tif", lone)}, "map.tif")
    assert_map_is(fit, {"z": lone})
    assert not ll.predict_raster(fit, {"z": write("z.tif", np.where(CODES == 2, 250, lone))}, "map.tif").notes
    fit, distances = ll.fit("y ~ z", DATA.assign(z=DATA["z"] * 20_000)), np.where(CODES == 1, 65535, 40_000)
    assert not ll.predict_raster(fit, {"z": write("z.tif", distances.astype("u2"))}, "map.tif").notes
    assert_map_is(fit, {"z": distances})
