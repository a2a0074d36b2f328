"""What the report of a fit with strata() shows in place of probabilities."""

from dataclasses import dataclass

from logitlab.analysis.matched.checks import SetCheck
from logitlab.analysis.matched.strength import SelectionStrength
from logitlab.analysis.matched.validation import RankValidation


@dataclass(frozen=True)
class SetContent:
    """A part that does not apply is the sentence that says why."""

    check: SetCheck | str
    effects: list[SelectionStrength] | str
    validation: RankValidation | str
