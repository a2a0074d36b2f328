"""Finding the band that a layer names: in a plain raster, in a stack, or in a file of several variables."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from logitlab.errors import DataError, OptionError
from logitlab.wording import counted, listing, quoted, suggestion


@dataclass(frozen=True)
class Band:
    """One band of an open raster, counted from 1, and the file that holds it."""

    dataset: Any
    number: int
    file: str

    @property
    def scale(self) -> float:
        return float(self.dataset.scales[self.number - 1])

    @property
    def offset(self) -> float:
        return float(self.dataset.offsets[self.number - 1])

    def is_beside(self, other: "Band") -> bool:
        """Whether both are bands of one raster."""
        return bool(self.dataset.name == other.dataset.name)


def open_band(name: str, given: Any, stack: ExitStack) -> Band:
    """`given` is a file, or a tuple of a file and then a variable, a band or both. It stays open until `stack` ends."""
    path, *choices = given if isinstance(given, tuple) and 2 <= len(given) <= 3 else (given,)
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The layer {quoted(name)} must be a file, a pair (file, band) or a constant.")
    file = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(file):
        raise DataError(f"There is no file {quoted(path)} for the layer {quoted(name)}. Check its name and folder.")
    dataset = _open(name, file, stack)
    whose = f"The file {path} for the layer {quoted(name)}"
    choices = [choice for choice in choices if choice is not None]
    named = choices[0] if choices and isinstance(choices[0], str) else None
    if not dataset.count:
        dataset = _open(name, _variable_address(dataset, named or name, whose), stack)
        choices = choices if named is None else choices[1:]
    elif named is not None and named == dataset.tags(1).get("NETCDF_VARNAME"):
        choices = choices[1:]
    if len(choices) > 1:
        raise OptionError(f"{whose} has no variable {quoted(choices[0])}. Give the file and one band.")
    number = _band_number(dataset, name, choices[0] if choices else None, whose)
    if "complex" in dataset.dtypes[number - 1]:
        raise DataError(f"The layer {quoted(name)} holds complex numbers. Give a raster of real ones.")
    return Band(dataset, number, file)


def _open(name: str, address: str, stack: ExitStack) -> Any:
    import rasterio

    try:
        return stack.enter_context(rasterio.open(address))
    except OSError as error:
        raise DataError(f"Cannot open the layer {quoted(name)}: {error} Give a raster, such as a GeoTIFF.") from error


def _variable_address(container: Any, wanted: str, whose: str) -> str:
    """GDAL lists the variables of a NetCDF, HDF or GeoPackage file by addresses such as NETCDF:"file.nc":depth."""
    addresses = [address for key, address in container.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    variables: dict[str, str] = {address.rpartition(":")[2].strip('/"'): address for address in addresses}
    if wanted not in variables:
        raise OptionError(
            f"{whose} has no variable {quoted(wanted)}.{suggestion(wanted, list(variables))} It has "
            f"{listing(map(quoted, variables), most=15) or 'none'}. "
            'Say which to use: (file, "NAME") in Python, or FILE:NAME on the command line.'
        )
    return variables[wanted]


def _band_number(dataset: Any, name: str, band: Any, whose: str) -> int:
    if band is None and dataset.count == 1:
        return 1
    if band is None or isinstance(band, str):
        if (band or name) in dataset.descriptions:
            return int(dataset.descriptions.index(band or name)) + 1
        if variable := dataset.tags(1).get("NETCDF_VARNAME"):
            example = f"(file, {quoted(variable)}, 1) in Python, or FILE:{variable}:1"
        else:
            example = "(file, 1) in Python, or FILE:1"
        raise OptionError(
            f"{whose} has {counted(dataset.count, 'band')}, and none is named {quoted(band or name)}. Say which to "
            f"use: {example} on the command line."
        )
    if not hasattr(band, "__index__") or not 1 <= band <= dataset.count:
        raise OptionError(f"The layer {quoted(name)} has no band {band}. Give a number from 1 to {dataset.count}.")
    return int(band)
