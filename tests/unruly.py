"""Unruly input made from bytes, for the property tests and the fuzzers. Each may raise only a LogitlabError."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
from support import simulated

import logitlab as ll
from logitlab.design.sample import learn_sample
from logitlab.design.spec import build, read_rows
from logitlab.design.used_rows import Roles
from logitlab.models.saving import file as saving
from logitlab.reading.table import Table

SAVED = sorted(Path(__file__).parent.glob("saved/version_*/*.json"))

_FORMULA_PIECES = (
    "x z f n y k g + + + - * : / ^ . 0 1 2 0.5 1e308 ( ) ) ) , | || & ! == < %in% ~ = 'a' `x` TRUE I( log( exp( sqrt( "
    "factor( poly( ns( scale( offset( surface( cbind( percent( c( ,ref= ,df= ,raw= ,knots= ,Boundary.knots= ,center= "
    ",scale= ,base= (1|g) (x|g) x> ,2) ,3) x) z) f)"
)
_RESPONSES = ("y ~ ", "y ~ x + ", "cbind(k, n - k) ~ ", "", "")
_TABLE_PIECES = (
    *',,,;;\t\n\n\n\n"% .|#-:012',
    *("\r\n", "\r", "234", "1.10", "1.1", "1.9", "01", "1E3", "0x1", "1e999", "a", "b", "é", "NA", "TRUE", "\ufeff"),
    *("Total", "Mean", "SD", "(mm)", "2020-01-02", "0000-01-01", "10:30:00", "x,y,z\n", "1,2,3\n", "a,1,2\n", "9" * 20),
)
_VALUES = (None, 0, -1, 1, 3, 0.5, 10**9, 1e308, -1e308, 1e-320, "", "x", "1", "y ~ 1", [], {}, [1], [[]], True, False)


def _joined(pieces, data):
    return "".join(pieces[byte % len(pieces)] for byte in data)


@cache
def _rows():
    return Table(simulated(40).assign(g=list("pqrs") * 10))


def use_formula(data):
    """Parse a formula, learn its design, and apply that again."""
    if data and data[0] == 255:
        text = data[1:].decode(errors="replace")
    else:
        text = _joined(_RESPONSES, data[:1]) + _joined([f"{piece} " for piece in _FORMULA_PIECES.split()], data[1:])
    spec = learn_sample(text, _rows(), Roles()).spec
    assert build(spec, read_rows(spec, _rows().frame)).design.width == len(spec.names)


def use_table(data, path):
    Path(path).write_bytes(data[1:] if data and data[0] == 255 else _joined(_TABLE_PIECES, data).encode())
    assert len(ll.read_table(path)) > 0


def _slots(node):
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node))[
        : 30 if isinstance(node, dict) else 4
    ]:
        yield node, key
        if isinstance(child, dict | list):
            yield from _slots(child)


def _edit(node, key, choice):
    """Replace, remove or repeat a part, or change an array's shape so that it still holds its values."""
    part, other = node[key], choice - len(_VALUES)
    if other < 0:
        node[key] = json.loads(json.dumps(_VALUES[choice]))
    elif isinstance(part, dict) and isinstance(part.get("shape"), list) and isinstance(part.get("values"), list):
        shape = [size for size in part["shape"] if type(size) is int and 0 <= size < 1000] or [1]
        axis = other % len(shape)
        shape[axis] = (0, 1, shape[axis] + 1, max(shape[axis] - 1, 0))[other // 3 % 4]
        count = int(pd.Series(shape).prod())
        if count < 100_000:
            node[key] = {
                "shape": shape,
                "values": ((part["values"] or [0.5]) * count)[:count] if count < 500 else [0.5] * count,
            }
    elif isinstance(part, list) and other % 3:
        node[key] = part[:-1] if other % 3 == 1 else part + part[-1:]
    else:
        del node[key]


@cache
def _stored(path):
    return path.read_text(), pd.read_csv(path.with_suffix(".csv"))


def use_model(data, path):
    """Edit a stored model, give it a fresh checksum, and use it."""
    data = data.ljust(4, b"\0")
    text, rows = _stored(SAVED[data[0] % len(SAVED)])
    document = json.loads(text)
    for at in range(1, min(len(data) - 2, 10), 3):
        places = list(_slots(document["model"]))
        _edit(*places[(data[at] + 256 * data[at + 1]) % len(places)], data[at + 2] % (len(_VALUES) + 12))
    Path(path).write_text(json.dumps(document | {"sha256": saving._digest(document["model"])}))
    fit = ll.load(path)
    assert len(fit.predict(rows)) == len(rows)
    repr(fit)
    fit.simulate(rows, seed=1)
    if "stand" in fit._fitted.spec.group_levels:
        fit.predict(rows, target="population")
        fit.calibrate(rows).predict(rows)
