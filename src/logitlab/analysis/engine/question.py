"""Whose probability is asked for, over what time, and on which scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitlab.arguments import name_or_number, require_choice
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.advancing import needs_constant_risk
from logitlab.numerics.arrays import Floats
from logitlab.wording import listing

TARGETS = ("population", "typical", "group")


def read_target(fitted: Fitted, target: str | None, default: str = "population") -> str:
    """Check a target against the fit. Without group effects, "population" and "typical" are the same."""
    fitted.require_probabilities()
    if target is None:
        return default if fitted.has_group_effects else "population"
    require_choice("target", target, TARGETS)
    if target == "group" and not fitted.has_group_effects:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} already describes the whole population, and adding a group's effect "
            f"would overstate it. For {keyword('target', 'group')}, fit with {keyword('method', 'quadrature')} or "
            '"pql2".'
            if fitted.method.population_averaged
            else f"{keyword('target', 'group')} needs a model with a group term, such as (1 | plot)."
        )
    return target


def read_interval(fitted: Fitted, interval: Any) -> str | float | None:
    if interval is not None and fitted.family.continuous:
        raise NotApplicableError(
            f"{keyword('interval')} compounds the risk of an event over time, and this model describes a measured "
            "share. Leave it out, and use the time as a predictor."
        )
    return name_or_number("interval", interval)


@dataclass(frozen=True)
class Question:
    """`interval` is None for one unit of time. On the link scale, the answer is that of a typical group."""

    target: str
    interval: float | None = None
    on_link: bool = False

    @staticmethod
    def read(fitted: Fitted, scale: str, target: str | None, interval: Any) -> "Question":
        """That of a call which averages over rows, and so knows no single group."""
        require_choice("scale", scale, ("probability", "link"))
        chosen, time = read_target(fitted, target), read_interval(fitted, interval)
        if chosen == "group" or isinstance(time, str):
            raise OptionError(
                f'Here {keyword("target")} is "population" or "typical", and {keyword("interval")} one number. '
                "For more, use predict()."
            )
        return Question("typical", None, on_link=True) if scale == "link" else Question(chosen, time)

    def exposure(self, count: int) -> Floats | None:
        return None if self.interval is None else np.full(count, self.interval)

    def advancing(self, fitted: Fitted) -> list[str]:
        """The predictors that move within the interval."""
        if self.interval is None or self.interval <= 1:
            return []
        return [name for name, step in fitted.options.roles.advance if step and name in fitted.spec.sources]

    def require_constant_risk(self, fitted: Fitted, subject: str) -> None:
        if self.advancing(fitted):
            raise needs_constant_risk(subject)

    def averages_groups(self, fitted: Fitted) -> bool:
        return fitted.has_group_effects and self.target != "typical"

    def scale_words(self, fitted: Fitted) -> str:
        return fitted.link.scale if self.on_link else fitted.mean_word

    def words(self, fitted: Fitted) -> list[str]:
        """Whose probability it is, and over what time, where the model leaves that open."""
        words = [_TARGET_WORDS[self.target]] if fitted.has_group_effects else []
        if self.interval is not None or fitted.is_timed:
            words.append(f"over {fitted.time_unit.span(self.interval)}")
        if moving := self.advancing(fitted):
            words[-1] += f" from the stated {listing(moving)}"
        return words


_TARGET_WORDS = {
    "population": "averaged over all groups",
    "typical": "for a typical group",
    "group": "for the given group",
}
