"""A prediction as the lines of a function, for any language with variables and loops."""

import re
import textwrap
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from logitlab.present.standalone.arithmetic import (
    Axis,
    Entry,
    Expression,
    Input,
    Interval,
    Parameter,
    Step,
    Table,
    Total,
)
from logitlab.present.standalone.prediction import Prediction
from logitlab.present.standalone.spelling import Spelling
from logitlab.wording import printable

_WIDTH = 100
_LONGEST_NAME = 40
_INDENT = "    "


@dataclass
class _Block:
    """The body of the function, or of the loop along an axis, with the names of the values that it has computed."""

    axis: Axis | None = None
    lines: list[str] = field(default_factory=list)
    names: dict[Expression, str] = field(default_factory=dict)


class Script(Spelling):
    """A user's text enters only through `quoted` and `_comment`. Names are made of its plain letters and digits.

    `forms` has templates for the statements, and `helpers` the source of each function that a template may call.
    """

    forms: ClassVar[Mapping[str, str]]
    helpers: ClassVar[Mapping[str, str]]
    keywords: ClassVar[Iterable[str]]

    def __init__(self) -> None:
        ours = " ".join([*self.forms.values(), *self.functions.values(), *self.helpers.values()])
        self._taken = {*self.keywords, *re.findall(r"\w+", ours)}
        self._constants, self._blocks = _Block(), [_Block()]

    @abstractmethod
    def quoted(self, text: str) -> str: ...

    def source(self, prediction: Prediction, description: Iterable[str]) -> str:
        result = self.spell(prediction.probability)
        body = "\n".join([*self._blocks[0].lines, self._assignment("result", result)])
        lines = (line for text in description for line in textwrap.wrap(text, _WIDTH) or [""])
        return self.forms["file"].format(
            description="\n".join(map(_comment, lines)),
            constants="\n".join(self._constants.lines),
            helpers=self._helpers_for(body),
            arguments=self.forms["arguments" if prediction.interval is None else "timed arguments"],
            body=textwrap.indent(body, _INDENT),
        )

    def _helpers_for(self, body: str) -> str:
        """A helper may call those before it."""
        needed = ""
        for name, source in reversed(list(self.helpers.items())):
            if re.search(rf"\b{name}\(", body + needed):
                needed = source + needed
        return needed

    def reference(self, value: Expression) -> str:
        match value:
            case Input():
                return self.quoted(value.name)
            case Interval():
                return self.forms["interval"].format(self.quoted(value.column) if value.column else self.forms["none"])
            case Entry():
                return self.forms["entry"].format(self.reference(value.table), self.reference(value.axis))
            case Parameter() | Table():
                return self._constant(value)
        # A value is computed outside every loop that it does not depend on.
        block = next(own for own in reversed(self._blocks) if own.axis is None or own.axis in value.axes)
        if value not in block.names:
            assert isinstance(value, Step)
            lines = self._loop(value, block) if isinstance(value, Total) else self._step(value, block)
            block.lines += lines
        return block.names[value]

    def _constant(self, value: Parameter | Table) -> str:
        known = self._constants.names
        if value not in known:
            known[value] = self._new_name(value.title)
            text = self.number(value.value) if isinstance(value, Parameter) else self._listed(value)
            self._constants.lines += [_comment(value.title), self._assignment(known[value], text)]
        return known[value]

    def _listed(self, table: Table) -> str:
        items = [self.quoted(item) if isinstance(item, str) else self.number(item) for item in table.values]
        per_line = max(_WIDTH // (max(map(len, items)) + 2), 1)
        lines = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
        return self.forms["texts" if isinstance(table.values[0], str) else "numbers"].format(
            f",\n{_INDENT}".join(lines)
        )

    def _step(self, step: Step, block: _Block) -> list[str]:
        text = self.spell(step.value)
        block.names[step] = self._new_name(step.title)
        return [self._assignment(block.names[step], text)]

    def _loop(self, total: Total, block: _Block) -> list[str]:
        """A long list such as the draws is taken many entries at a time, which is much faster for a few rows."""
        axis = total.axis
        in_batches = axis.is_fixed and not any(outer.is_fixed for outer in total.axes)
        loop, added = (self.forms["batches"], self.forms["batch sum"]) if in_batches else (self.forms["loop"], "{}")
        count = self.spell(axis.count)
        name, inner = self._new_name(total.title), _Block(axis, names={axis: self._new_name(axis.title)})
        self._blocks.append(inner)
        last = self._assignment(name, f"{name} + {added.format(self.spell(total.value))}")
        self._blocks.pop()
        block.names[total] = name
        body = textwrap.indent("\n".join([*inner.lines, last]), _INDENT)
        return [self._assignment(name, "0"), loop.format(index=inner.names[axis], count=count, body=body)]

    def _assignment(self, name: str, text: str) -> str:
        return self.forms["assignment"].format(name, text)

    def _new_name(self, title: str) -> str:
        letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", letters))[:_LONGEST_NAME]
        stem = stem if stem[:1].isalpha() else f"x_{stem}"
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def _comment(text: str) -> str:
    return f"# {printable(text)}".rstrip()
