"""The one style of all plots. matplotlib's global settings are always left as the user had them."""

import inspect
import math
import textwrap
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from logitlab.errors import NotApplicableError, OptionError
from logitlab.wording import listing, printable, quoted

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
INK, GREY, FAINT = "#222222", "#777777", "#E6E6E6"
BAND = 0.18
# More points than this add size to a file and nothing to a picture.
MOST_POINTS = 3000

Drawing = Callable[..., Figure]
D = TypeVar("D", bound=Drawing)
_PICTURES: dict[type, dict[str, Drawing]] = {}

# A picture follows the user's settings, such as fonts, but for these. TeX would take a column's name for commands,
# and our dark ink needs light paper.
_NEEDED_SETTINGS: dict[str, Any] = {
    "text.usetex": False,
    "text.parse_math": True,
    "text.color": "black",
    "axes.labelcolor": "black",
    "xtick.color": "black",
    "ytick.color": "black",
    "legend.labelcolor": None,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "savefig.facecolor": "auto",
}
# The settings are global, so only one thread at a time may change and restore them.
_SETTINGS_LOCK = threading.RLock()


@contextmanager
def _settings(*styles: Any) -> Iterator[None]:
    with _SETTINGS_LOCK, matplotlib.style.context(styles):
        yield


@contextmanager
def page_style() -> Iterator[None]:
    """For the figures of a web page, which look the same on every computer and keep their text as text."""
    with _settings("default", {"svg.fonttype": "none", "svg.hashsalt": "logitlab"}):
        yield


class Picture(Figure):
    """A figure that needs no pyplot until it is shown in a window. A notebook shows it by itself."""

    def show(self, warn: bool = True) -> None:
        """Open it as `pyplot.show()` does. A script waits until the window is closed."""
        from matplotlib import pyplot

        manager = self.canvas.manager
        if manager is None or not pyplot.fignum_exists(manager.num):
            this_figure: Any = lambda *_, **__: self  # noqa: E731
            pyplot.figure(FigureClass=this_figure)
        pyplot.show()

    # Ticks and their labels are made only when the figure is drawn.
    def draw(self, renderer: Any) -> None:
        with _settings(_NEEDED_SETTINGS):
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        with _settings(_NEEDED_SETTINGS):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        import io

        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def picture(result_type: type, kind: str) -> Callable[[D], D]:
    """Register `drawing(result, ax, **options)` as one kind of picture of a result. The first is its default."""

    def register(drawing: D) -> D:
        _PICTURES.setdefault(result_type, {})[kind] = drawing
        return drawing

    return register


def pictures_of(result: Any) -> Mapping[str, Drawing]:
    return next((_PICTURES[base] for base in type(result).__mro__ if base in _PICTURES), {})


def draw(result: Any, kind: str | None = None, ax: Any = None, **options: Any) -> Figure:
    pictures = pictures_of(result)
    if not pictures:
        raise NotApplicableError(
            f"A {type(result).__name__} has no picture. Plot a result such as fit.effect(x) or fit.check()."
        )
    if kind is not None and not (isinstance(kind, str) and kind in pictures):
        raise OptionError(
            f"kind= must be {listing(map(quoted, pictures), most=12, last='or')} here, not {quoted(kind)}."
        )
    drawing = pictures[kind or next(iter(pictures))]
    try:
        inspect.signature(drawing).bind(result, ax, **options)
    except TypeError as error:
        raise OptionError(f"This picture does not take {listing(f'{name}=' for name in options)}.") from error
    with _settings(_NEEDED_SETTINGS):
        return drawing(result, ax, **options)


def panels(
    ax: Any, count: int = 1, columns: int = 3, size: tuple[float, float] | None = None, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` styled axes, each of `size` inches: a new one, or the user's, in the place of `ax`."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    if ax is None:
        width, height = size or ((6.4, 4.2) if count == 1 else (3.6, 3.0))
        figure: Any = Picture(figsize=(width * columns, height * rows), layout="constrained")
        axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    elif not isinstance(ax, Axes):
        axes = list(getattr(ax, "flat", ax)) if hasattr(ax, "__iter__") else [ax]
        if not all(isinstance(one, Axes) for one in axes):
            raise OptionError(f"ax= takes matplotlib axes, as plt.subplots() gives them, not a {type(ax).__name__}.")
        if len(axes) < count:
            raise OptionError(f"This picture has {count} panels. Give ax= that many axes, or one to be divided.")
        figure = axes[0].get_figure(root=True)
    else:
        figure, axes, place = ax.get_figure(root=True), [ax], ax.get_subplotspec()
        if count > 1 and place is not None:
            axes = list(place.subgridspec(rows, columns).subplots(squeeze=False, **sharing).flat)
            ax.set_axis_off()
    for spare in axes[count:]:
        spare.set_axis_off()
    for own in axes[:count]:
        if ax is not None:
            _without_tex(own)
        own.spines[["top", "right"]].set_visible(False)
        own.spines[["left", "bottom"]].set_color(GREY)
        own.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        own.grid(color=FAINT, linewidth=0.6)
        own.set_axisbelow(True)
    return figure, axes[:count]


def _without_tex(given: Axes) -> None:
    """The user's own axes were made under the user's settings."""
    unset_titles = [child for child in given.get_children() if isinstance(child, Text) and not child.get_text()]
    # Ticks that are made later copy those that exist.
    for text in (*given.xaxis.findobj(Text), *given.yaxis.findobj(Text), *unset_titles):
        text.set(usetex=False, parse_math=True)


def plain(text: object, width: int = 200) -> str:
    """Users' text for matplotlib, which would otherwise read $...$ as mathematics."""
    return textwrap.fill(printable(str(text)), width).replace("$", r"\$")


def name_axes(ax: Axes, x: object = "", y: object = "", title: object = "") -> None:
    ax.set_xlabel(plain(x, 60), fontsize=10, color=INK)
    ax.set_ylabel(plain(y, 40), fontsize=10, color=INK)
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    ax.set_title(plain(title, max(int(12.5 * inches), 24)), fontsize=10.5, color=INK, loc="left")


def add_legend(ax: Axes, entries: Mapping[str, Any], title: object = "", **placement: Any) -> None:
    """A legend from labels to artists. Passing them in keeps a label that starts with an underscore."""
    labels = [plain(label, 40) for label in entries]
    options = {"frameon": False, "fontsize": 9, "title_fontsize": 9} | placement
    ax.legend(list(entries.values()), labels, title=plain(title) or None, **options)


def series_style(position: int) -> dict[str, Any]:
    """A colour and a dash for the series at this position."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": ("-", "--", ":", "-.")[position // len(COLOURS) % 4],
    }
