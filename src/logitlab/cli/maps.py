"""The command `map`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.fitting import Target
from logitlab.cli.inputs import Level, SavedModel, number_or_text
from logitlab.cli.outputs import PicturedOutput
from logitlab.errors import OptionError
from logitlab.wording import quoted

_LAYERS = "One for each predictor: NAME=FILE, NAME=FILE:BAND, NAME=FILE:VARIABLE[:BAND], or NAME=CONSTANT."
_CODES = "The levels that a layer's class codes stand for: soil=1:clay,2:sand. May be repeated."
_FIELDS = "path event level width height crs predicted extrapolated mean_probability"


def map_(
    model: SavedModel,
    /,
    *layers: Annotated[str, Parameter(help=_LAYERS)],
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The GeoTIFF to write.")],
    codes: Annotated[list[str] | None, Parameter(help=_CODES)] = None,
    coordinates: Annotated[tuple[str, str] | None, Parameter(help="The predictors that get each cell's X Y.")] = None,
    mask: Annotated[str | None, Parameter(help="A raster whose no-data cells are left empty.")] = None,
    target: Target = None,
    interval: Annotated[str | None, Parameter(help="The time to predict over: a number, or a layer's name.")] = None,
    level: Level = 0.95,
    plot: Annotated[Path | None, Parameter(help="Save a preview as PNG, SVG or PDF.")] = None,
    picture: Annotated[Literal["probability", "uncertainty"] | None, Parameter(help="Which preview.")] = None,
    format: Annotated[Literal["text", "json", "csv"], Parameter(help="The form of the printed summary.")] = "text",
) -> None:
    """Turn rasters of the predictors into a GeoTIFF of probability, limits and extrapolation."""
    import pandas as pd

    given = {
        name: _layer(value) for name, value in _pairs(layers, "=", "a layer as NAME=FILE or NAME=CONSTANT").items()
    }
    form = "--codes as NAME=CODE:LEVEL,CODE:LEVEL"
    legends = {name: _pairs(text.split(","), ":", form) for name, text in _pairs(codes or (), "=", form).items()}
    out = PicturedOutput(format=format, plot=plot, picture=picture)
    region = None if mask is None else _layer(mask)
    out.guard(
        model, *(value[0] if isinstance(value, tuple) else value for value in [*given.values(), region]), also=[output]
    )
    result = ll.predict_raster(
        ll.load(model),
        given,
        output,
        codes=legends,
        coordinates=coordinates,
        mask=region,
        target=target,
        interval=number_or_text(interval),
        level=level,
    )
    fields = {name: getattr(result, name) for name in _FIELDS.split()}
    if format == "csv":
        out.show(pd.DataFrame([fields]), drawn=result)
    else:
        out.show(result, fields=fields | {"bands": result.bands, "notes": result.notes})


def _pairs(texts: Sequence[str], sign: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, found, value = (part.strip() for part in text.partition(sign))
        if not (name and found and value):
            raise OptionError(f"Write {form}, not {quoted(text)}.")
        if name in pairs:
            raise OptionError(f"{quoted(name)} is given twice. Give it once.")
        pairs[name] = value
    return pairs


def _layer(text: str) -> Any:
    """A file's name may hold colons too, so the longest beginning that names a file is taken for it."""
    if os.path.exists(text):
        return text
    for count in (1, 2):
        file, *choices = text.rsplit(":", count)
        if os.path.exists(os.path.expanduser(file)) and choices:
            return file, *(int(choice) if choice.isdecimal() else choice for choice in choices)
    return text
