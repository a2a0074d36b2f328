"""Messages in the command line's words."""

import sys
from typing import Any

from logitlab.errors import LogitlabError
from logitlab.messages import Message, Spelling
from logitlab.wording import printable, quoted

# The options that the commands have under the same name. Any other can be given only from Python.
_OPTIONS = frozenset(
    [
        "adjust",
        "advance",
        "against",
        "alive",
        "area",
        "area_unit",
        "at",
        "by",
        "chains",
        "cluster",
        "coordinates",
        "correction",
        "correlation",
        "count",
        "criterion",
        "decimal",
        "degrees",
        "delta",
        "diameter",
        "diameter_unit",
        "direction",
        "dispersion",
        "draws",
        "encoding",
        "event",
        "expansion",
        "family",
        "fill",
        "groups",
        "grow",
        "hold",
        "holdout",
        "id",
        "ingrowth",
        "interval",
        "keep",
        "kind",
        "level",
        "levels",
        "link",
        "matched",
        "mask",
        "method",
        "methods",
        "missed",
        "missing",
        "mode",
        "new",
        "nodes",
        "penalty",
        "per",
        "periods",
        "plot",
        "prevalence",
        "prior",
        "probability",
        "ranges",
        "recall",
        "recruits",
        "removed",
        "replicates",
        "robust",
        "scale",
        "scope",
        "search",
        "seed",
        "share",
        "sheet",
        "shuffles",
        "size",
        "small_sample",
        "stand",
        "status",
        "strata",
        "stratum",
        "subset",
        "survival",
        "target",
        "thin",
        "thin_where",
        "threshold",
        "time",
        "trials",
        "unit",
        "units",
        "variances",
        "vcov",
        "weights",
        "zeros",
    ]
)
# --plot saves the picture.
_RENAMED = {"plot": "plot-column"}


class CommandSpelling(Spelling):
    def keyword(self, name: str, value: Any) -> str:
        if name not in _OPTIONS:
            return super().keyword(name, value)
        name = _RENAMED.get(name, name.replace("_", "-"))
        if value is None or value is True:
            return f"--{name}"
        if value == []:
            return f'--{name} ""'
        if value is False:
            return f"--no-{name}"
        if name == "coordinates":
            return f"--{name} {' '.join(value)}"
        if isinstance(value, dict):
            return " ".join(f"--{name} {quoted(f'{key}={item}')}" for key, item in value.items())
        return " ".join(f"--{name} {self.value(item)}" for item in (value if isinstance(value, list) else [value]))


def tell(kind: str, message: object) -> None:
    """Print an error, a warning or a note on the error stream."""
    text = message.spelled(CommandSpelling()) if isinstance(message, Message | LogitlabError) else str(message)
    print(f"{kind}: " + "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
