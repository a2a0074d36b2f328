"""One HTML file that works offline, from sections of blocks and figures."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import Collection
from matplotlib.figure import Figure

import logitlab.present.plots
import logitlab.present.results  # noqa: F401
from logitlab.errors import NotApplicableError, OptionError
from logitlab.files import PathLike, as_path, writing
from logitlab.present.document import Block, describe, with_notes
from logitlab.present.export import as_csv
from logitlab.present.html import templates
from logitlab.present.style import draw, page_style, panels, pictures_of
from logitlab.version import __version__

PANEL = (4.6, 3.3)
# More marks than this are embedded as an image, which keeps the page small and holds no exact values.
_MOST_VECTOR_MARKS = 250
_MOST_CSV_ROWS = 2000


@dataclass(frozen=True)
class Image:
    """A figure as SVG, `inches` wide. Its text stays text, so that the browser's fonts can draw any script."""

    svg: bytes
    caption: str
    inches: float

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@dataclass(frozen=True)
class Gallery:
    images: Sequence[Image]


@dataclass(frozen=True)
class Slider:
    """The classification at each threshold, and the two curves on which it is a point."""

    table: pd.DataFrame
    curve: pd.DataFrame

    @property
    def steps(self) -> list[dict[str, Any]]:
        return list(self.table.astype(object).where(self.table.notna(), None).to_dict("records"))

    @property
    def start(self) -> int:
        return int((self.table["threshold"] - 0.5).abs().argmin())

    def line(self, x: str, y: str) -> str:
        return " ".join(f"{a:.4f},{b:.4f}" for a, b in self.curve[[x, y]].dropna().to_numpy())


@dataclass(frozen=True)
class Problems:
    items: Sequence[Any]


Part = Block | Gallery | Slider | Problems


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def _image(figure: Figure, caption: str) -> Image:
    for marks in figure.findobj(Collection):
        marks.set_rasterized(max(np.size(marks.get_offsets()) // 2, len(marks.get_paths())) > _MOST_VECTOR_MARKS)
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            out, format="svg", dpi=150, metadata={"Date": None, "Creator": None, "Type": None, "Format": None}
        )
    return Image(out.getvalue(), caption, figure.get_figwidth())


@page_style()
def whole_picture(result: Any, kind: str | None, caption: str) -> Image:
    """One of a result's pictures at its own size."""
    return _image(draw(result, kind), caption)


@page_style()
def panel(result: Any, kind: str | None, caption: str, size: tuple[float, float] = PANEL) -> Image:
    """One of a result's pictures at a size that stays legible on a phone."""
    return _image(draw(result, kind, panels(None, size=size)[1][0]), caption)


def all_pictures(result: Any) -> list[Image]:
    images = []
    for kind in pictures_of(result):
        try:
            images += [whole_picture(result, kind, "")] if kind != "overview" else []
        except NotApplicableError:
            continue
    return images


def versions() -> str:
    libraries = (f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "pandas", "Numba"))
    return ", ".join([f"logitlab {__version__}", f"Python {python_version()}", *libraries])


def _csv_address(frame: pd.DataFrame) -> str:
    content = "\ufeff".encode() + as_csv(frame)
    return "data:text/csv;base64," + base64.b64encode(content).decode() if len(frame) <= _MOST_CSV_ROWS else ""


def check_path(path: PathLike) -> None:
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"A report is a web page, so its name must end in .html, unlike {path}.")


def write_page(
    path: PathLike, title: str, subtitle: str, sections: Sequence[Section], inputs: Iterable[Any] = ()
) -> None:
    check_path(path)
    page = templates().get_template("page.html")
    text = page.render(title=title, subtitle=subtitle, sections=sections, versions=versions(), csv_address=_csv_address)
    with writing(path, inputs) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def write_result(result: Any, path: PathLike, blocks: list[Block] | None = None, command: str = "") -> None:
    """The page of any result: its pictures, what it prints, and its notes."""
    check_path(path)
    parts: list[Part] = [*with_notes(blocks or describe(result), getattr(result, "notes", ()))]
    lead = 1 if isinstance(parts[0], str) else 0
    parts[lead:lead] = [Gallery(all_pictures(result))]
    write_page(path, getattr(result, "title", "Results"), command, [Section("", parts)])
