"""How s() and te() are written in a formula, and what they are called."""

from collections.abc import Iterable
from dataclasses import replace

from logitlab.design.syntax import Call, Node, is_call


def is_smooth(node: Node) -> bool:
    return is_call(node, "s", "te")


def without_by(call: Call) -> tuple[Call, Node | None]:
    """A smooth `by` a factor is the interaction of the two, so the smooth itself does not read the factor."""
    others = tuple((key, value) for key, value in call.keywords if key != "by")
    return replace(call, keywords=others), dict(call.keywords).get("by")


def with_by(call: Call, by: Node) -> Call:
    return replace(call, keywords=(*call.keywords, ("by", by)))


def smooth_label(call: Call, among: Iterable[Node] = ()) -> str:
    """mgcv's label, which leaves out the options, unless only those tell it from one of the other variables."""
    twins = (node for node in among if isinstance(node, Call) and node != call and node.function == call.function)
    if any(node.arguments == call.arguments for node in twins):
        return call.label
    return f"{call.function}({','.join(argument.label for argument in call.arguments)})"
