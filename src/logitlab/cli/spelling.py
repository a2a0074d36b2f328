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
        "at",
        "by",
        "chains",
        "cluster",
        "correction",
        "correlation",
        "count",
        "criterion",
        "decimal",
        "delta",
        "direction",
        "dispersion",
        "draws",
        "encoding",
        "event",
        "expansion",
        "family",
        "groups",
        "holdout",
        "id",
        "interval",
        "keep",
        "kind",
        "level",
        "link",
        "method",
        "methods",
        "missed",
        "missing",
        "mode",
        "nodes",
        "penalty",
        "per",
        "periods",
        "plot",
        "prevalence",
        "prior",
        "probability",
        "recall",
        "removed",
        "replicates",
        "robust",
        "scale",
        "scope",
        "search",
        "seed",
        "sheet",
        "size",
        "small_sample",
        "strata",
        "stratum",
        "subset",
        "survival",
        "target",
        "threshold",
        "time",
        "trials",
        "unit",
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
        if isinstance(value, dict):
            return " ".join(f"--{name} {quoted(f'{key}={item}')}" for key, item in value.items())
        return " ".join(f"--{name} {self.value(item)}" for item in (value if isinstance(value, list) else [value]))


def tell(kind: str, message: object) -> None:
    """Print an error, a warning or a note on the error stream."""
    text = message.spelled(CommandSpelling()) if isinstance(message, Message | LogitlabError) else str(message)
    print(f"{kind}: " + "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
