"""The names that a raster gives to its own class codes."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

import pandas as pd

from logitlab.design.columns import factor_of
from logitlab.interop.bands import Band
from logitlab.reading.cells import is_number, label

# From a class code, spelled as a label, to the name of the class.
Legend = Mapping[str, str]

# GDAL's numbers, in an attribute table, for a column of text and for the column that holds the cells' values.
_TEXT_TYPE, _VALUE_USAGE = "2", "5"
# The usages of the columns that give each row a range of values, as in a table of colours.
_RANGE_USAGES = {"3", "4"}


def legends_in(band: Band) -> list[Legend]:
    """The band's category names, each text column of its attribute table, and NetCDF's flag meanings."""
    import rasterio.shutil

    # rasterio has no call for the first two, but GDAL writes them into a virtual copy, which holds no cells.
    with rasterio.MemoryFile(ext="vrt") as copy:
        rasterio.shutil.copy(band.dataset, copy.name, driver="VRT")
        description = ElementTree.fromstring(copy.read().decode(errors="replace"))
    own = description.findall("VRTRasterBand")[band.number - 1]
    categories = {str(code): category.text for code, category in enumerate(own.findall("CategoryNames/Category"))}
    found = [categories, *_text_columns(own), _flag_meanings(band.dataset.tags(band.number))]
    legends = [{code: label(name) for code, name in names.items() if name and label(name)} for names in found]
    return list(filter(None, legends))


def _text_columns(band: ElementTree.Element) -> Iterator[Mapping[str, str | None]]:
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    rows = [[cell.text or "" for cell in row] for row in band.findall("GDALRasterAttributeTable/Row")]
    if any(field.findtext("Usage") in _RANGE_USAGES for field in fields):
        return
    codes = [str(code) for code in range(len(rows))]  # Without a column of values, a row's number is its code.
    for place, field in enumerate(fields):
        if field.findtext("Usage") == _VALUE_USAGE or field.findtext("Name", "").lower() in ("value", "id"):
            codes = [_as_code(row[place]) for row in rows]
            break
    for place, field in enumerate(fields):
        if field.findtext("Type") == _TEXT_TYPE:
            yield {code: row[place] for code, row in zip(codes, rows, strict=True)}


def _flag_meanings(tags: Mapping[str, str]) -> Mapping[str, str | None]:
    codes = tags.get("flag_values", "").strip("{}").replace(",", " ").split()
    names = tags.get("flag_meanings", "").split()
    return dict(zip(map(_as_code, codes), names, strict=True)) if len(codes) == len(names) else {}


def _as_code(text: str) -> str:
    return label(pd.to_numeric(text, errors="coerce"))


def known_among(legend: Legend, levels: tuple[str, ...]) -> Legend:
    """The codes whose names are levels of the model, each with its level."""
    places = factor_of(pd.Series(list(legend.values()))).on_levels(levels).codes
    return {code: levels[place] for code, place in zip(legend, places, strict=True) if place >= 0}


def legend_for_levels(legends: Sequence[Legend], levels: tuple[str, ...]) -> Legend | None:
    """The legend that names most of the levels. None if the model was fitted to the codes and not to their names."""
    if not legends:
        return None
    best = max(legends, key=lambda legend: len(set(known_among(legend, levels).values())))
    return best if known_among(best, levels) or not all(map(is_number, levels)) else None


def legend_for_numbers(legends: Sequence[Legend]) -> Legend | None:
    """The legend of a numeric predictor that was stored as classes, such as the doses 1, 2, 5 and 10."""
    agree = bool(legends) and all(legend == legends[0] for legend in legends)
    return legends[0] if agree and all(map(is_number, legends[0].values())) else None
