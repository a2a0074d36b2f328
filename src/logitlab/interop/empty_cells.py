"""Cells that are empty although a file does not declare their value as no-data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from logitlab.design.spec import ANY_VALUE, Measured
from logitlab.errors import Note
from logitlab.interop.bands import Band
from logitlab.numerics.arrays import Mask
from logitlab.reading.cells import label
from logitlab.wording import counted, listing

# The ends of the integer types, and the usual nines. Far from the fitted range, these are no measurements.
_SURE_CODES = (-9999, -99999, -32768, -32767, 32767, 65535, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)
# Nor is anything as large as the fill values of floating point: 1e20, NetCDF's 9.97e36 and ±3.4e38.
_NO_REAL_SIZE = 0.99e20
# These also occur as depths, distances and brightnesses, so they are only doubted, and only if they stand alone.
_LIKELY_CODES = (255, -128, -999, 999, 9999, 99999)
# A code stands alone if no other value reaches this share of it.
_ALONE = 0.8
# What is taken for the range of a predictor whose range is not known: all that is nearer zero than any code.
_UNSUSPECTED = (-254.0, 254.0)
_OPAQUE = 255
# Whether a band is transparency is judged on evenly spaced cells, at most this many a side.
_CELLS_SAMPLED = 1024


class UndeclaredCodes:
    """Watches the windows of a numeric layer for values such as -9999 and 65535, in the units in which it is stored."""

    def __init__(self, band: Band, fitted_range: Measured | None) -> None:
        if fitted_range is None or fitted_range == ANY_VALUE or not band.scale:
            self._low, self._high = _UNSUSPECTED
        else:
            ends = ((end - band.offset) / band.scale for end in (fitted_range.low, fitted_range.high))
            self._low, self._high = sorted(ends)
        self._least, self._greatest = self._low, self._high
        self._left_out, self._doubted = set[float](), set[float]()
        self._cells_left_out = 0

    def leave_out(self, values: Any, valid: Mask) -> None:
        """Mark as not valid the cells that surely hold a code."""
        low, high = np.float64(self._low), np.float64(self._high)
        if not (np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high):
            return
        places = np.flatnonzero(valid & ((values < low) | (values > high)))
        outside = values.ravel()[places].astype(np.float64)
        is_code = np.isin(outside, _SURE_CODES) | (np.isfinite(outside) & (np.abs(outside) > _NO_REAL_SIZE))
        is_empty = is_code & ((outside < low - (high - low)) | (outside > high + (high - low)))
        is_code |= np.isin(outside, _LIKELY_CODES)
        valid.flat[places[is_empty]] = False
        self._cells_left_out += int(is_empty.sum())
        self._left_out.update(np.unique(outside[is_empty]).tolist())
        self._doubted.update(np.unique(outside[is_code & ~is_empty]).tolist())
        self._least = outside[~is_code].min(initial=self._least)
        self._greatest = outside[~is_code].max(initial=self._greatest)

    def doubts(self, title: str) -> list[Note]:
        """What was found in all the windows so far."""
        alone = [code for code in self._doubted if not self._least <= _ALONE * code <= self._greatest]
        texts = []
        if self._left_out:
            texts.append(
                f"The layer {title} holds {_listed(self._left_out)} in {counted(self._cells_left_out, 'cell')}, far "
                "from the fitted values. The file does not declare that as no-data, but such cells were left empty. "
                "Set it as the file's no-data value."
            )
        if alone:
            texts.append(
                f"The layer {title} holds {_listed(alone)}, which the file does not declare as no-data, so it was "
                "taken as a value. If it marks empty cells, set it as the file's no-data value."
            )
        return [Note(text, "missing_code", doubt=True) for text in texts]


def _listed(codes: Iterable[float]) -> str:
    return listing(f"{code:.3g}" if abs(code) > _NO_REAL_SIZE else label(code) for code in sorted(codes))


def is_masked(band: Band, bands_in_use: Iterable[Band]) -> bool:
    """Whether GDAL's mask of the band says which cells are empty.

    GDAL marks the last of four 8-bit bands as transparency, whatever it holds. That is believed only if it is no
    layer itself, and every cell in it is either clear or opaque.
    """
    from rasterio.enums import MaskFlags

    dataset = band.dataset
    if not has_transparency(band):
        return MaskFlags.all_valid not in dataset.mask_flag_enums[band.number - 1]
    if any(other.is_beside(band) and other.number == dataset.count for other in bands_in_use):
        return False
    if (dataset.count, dataset.dtypes[-1]) != (4, "uint8"):
        return True
    sampled = dataset.read(dataset.count, out_shape=tuple(min(side, _CELLS_SAMPLED) for side in dataset.shape))
    return set(np.unique(sampled).tolist()) - {0} == {_OPAQUE}


def has_transparency(band: Band) -> bool:
    from rasterio.enums import MaskFlags

    return MaskFlags.alpha in band.dataset.mask_flag_enums[band.number - 1]
