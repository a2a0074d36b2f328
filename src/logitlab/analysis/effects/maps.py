"""What a written map holds."""

from dataclasses import dataclass

from logitlab.analysis.result import Result
from logitlab.numerics.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Map(Result):
    """A GeoTIFF of predictions. `predicted` and `extrapolated` count cells.

    `preview` (band × row × column) holds evenly spaced cells of the `bands`. Its `transform` (a, b, c, d, e, f)
    places a corner at x = a column + b row + c, y = d column + e row + f.
    """

    path: str
    event: str
    mean_word: str
    bands: tuple[str, ...]
    level: float | None
    width: int
    height: int
    crs: str | None
    predicted: int
    extrapolated: int
    mean_probability: float | None
    preview: Floats
    transform: tuple[float, ...]
    axes: tuple[str, str]
