"""The spelling of Python, with NumPy and pandas."""

import keyword
from typing import ClassVar

from logitlab.present.standalone.script import Script

# Python looks for the name of an encoding in the first two lines, so the user's text must not stand there.
_FILE = '''"""A model as a function. It needs NumPy and pandas."""

{description}

import math

import numpy as np
import pandas as pd

{constants}


@np.errstate(all="ignore")
def predict({arguments}):
    frame = pd.DataFrame(frame)
{body}
    return result * np.ones(len(frame))
{helpers}'''

_HELPERS = {
    "read_number": """

def read_number(frame, name):
    column = frame[name]
    if column.dtype.kind not in "iufb":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)
""",
    "read_level": """

def read_level(frame, name, levels, places):
    known = dict(zip(levels, places))
    codes, labels = pd.factorize(frame[name])
    found = [known.get(str(label).strip().removesuffix(" 00:00:00"), 0) for label in labels]
    return np.array([*found, 0], float)[codes]
""",
    "read_day": r"""

def read_day(frame, name):
    if frame[name].dtype.kind in "iuf":
        days = read_number(frame, name)
        return np.where((days >= 1) & (days <= 366), days, np.nan)
    texts = frame[name].astype("string").str.replace("/", "-")
    dates = texts.str.extract(r"^\s*(\d{4}-\d\d?-\d\d?)(?:[T ]|$)", expand=False)
    return pd.to_datetime(dates, format="%Y-%m-%d", errors="coerce").dt.day_of_year.to_numpy(float, na_value=np.nan)
""",
    "read_interval": """

def read_interval(frame, interval, own_column):
    if interval is None:
        interval = own_column if own_column in frame.columns else 1
    return read_number(frame, interval) if isinstance(interval, str) else np.full(len(frame), interval, float)
""",
    "look_up": """

def look_up(x, starts, values):
    return values[np.searchsorted(starts, x, "right") - 1]
""",
    "logistic": """

def logistic(x):
    return 1 / (1 + np.exp(-x))
""",
    "normal": """

def normal(x):
    return np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2
""",
    "greatest": """

def greatest(counts):
    return int(np.max(counts, where=np.isfinite(counts), initial=1))
""",
    "batches": """

def batches(count, rows):
    size = max(50_000 // max(rows, 1), 1)
    return [np.arange(start, min(start + size, int(count)))[:, None] for start in range(0, int(count), size)]
""",
}
_AS_IN_NUMPY = ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "tanh")


class Python(Script):
    operators: ClassVar = {"^": "**"}
    not_finite: ClassVar = {"nan": "np.nan", "inf": "np.inf"}
    functions: ClassVar = {name: f"np.{name}({{}})" for name in _AS_IN_NUMPY} | {
        "number": "read_number(frame, {})",
        "level": "read_level(frame, {}, {}, {})",
        "day_of_year": "read_day(frame, {})",
        "lookup": "look_up({}, {}, {})",
        "logistic": "logistic({})",
        "normal": "normal({})",
        "indicator": "np.asarray({}, float)",
        "finite": "np.isfinite({})",
        "ceiling": "np.ceil({})",
        "where": "np.where({}, {}, {})",
        "pmin": "np.minimum({}, {})",
        "pmax": "np.maximum({}, {})",
        "modulo": "np.mod({}, {})",
        "&": "np.logical_and({}, {})",
        "|": "np.logical_or({}, {})",
    }
    forms: ClassVar = {
        "file": _FILE,
        "arguments": "frame",
        "timed arguments": "frame, interval=None",
        "interval": "read_interval(frame, interval, {})",
        "none": "None",
        "assignment": "{} = {}",
        "loop": "for {index} in range(greatest({count})):\n{body}",
        "batches": "for {index} in batches({count}, len(frame)):\n{body}",
        "batch sum": "np.sum({}, axis=0)",
        "entry": "{}[{}]",
        "numbers": "np.array([{}], float)",
        "texts": "[{}]",
    }
    helpers = _HELPERS
    keywords = keyword.kwlist

    def number(self, value: float) -> str:
        """Always a float, since NumPy refuses a negative power of a whole number."""
        text = super().number(value)
        return f"{text}.0" if text.lstrip("-").isdecimal() else text

    def quoted(self, text: str) -> str:
        return repr(text)
