"""The picture of any result."""

from typing import Any

from matplotlib.figure import Figure

import logitlab.present.plots  # noqa: F401
from logitlab.api.average import Average
from logitlab.api.fit import Fit
from logitlab.present.style import draw


def plot(result: Any, kind: str | None = None, *, ax: Any = None, **options: Any) -> Figure:
    """Draw a result. Save the figure with its `savefig`, or open it with its `show`. A notebook shows it by itself.

    Parameters
    ----------
    result
        What a call such as `effect`, `odds_ratios`, `check`, `evaluate` or `average` returned. A fit with smooths
        stands for its `partial_effects`.
    kind : str, optional
        Which of its pictures, where it has several. A wrong name lists them.
    ax : matplotlib Axes, optional
        Where to draw. A picture of several panels divides it, or takes a list of axes.

    Examples
    --------
    >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
    >>> ll.plot(fit.effect("voc")).savefig("cover.png")
    """
    if isinstance(result, Fit) and result.smooths is not None:
        result = result.partial_effects()
    return draw(result.summary() if isinstance(result, Average) else result, kind, ax, **options)
