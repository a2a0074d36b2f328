"""The continuous Boyce index (Hirzel et al. 2006): do events grow steadily more frequent as the prediction rises?"""

import numpy as np
import pandas as pd

from logitlab.numerics.statistics.ranking import Tally

# The usual choices: a window a tenth as wide as the range of the predictions, in a hundred steps.
_WIDTH, _STEPS = 0.1, 100
# Shares that agree to this many digits are tied, and so is a score this near to the end of a window.
_DIGITS = 10


def boyce_index(tally: Tally) -> float:
    """Spearman's correlation of a window's place with its share of events. NaN if the windows give under three values.

    That share ranks the windows as the ratio of predicted to expected frequency does, with all the rows as background.
    Of successive windows with the same share, only the last counts.
    """
    spread = tally.scores[-1] - tally.scores[0]
    if not spread > 0:
        return np.nan
    places, starts = (tally.scores - tally.scores[0]) / spread, np.linspace(0, 1 - _WIDTH, _STEPS + 1)
    first, last = (np.searchsorted(places, ends) for ends in (starts - 0.1**_DIGITS, starts + _WIDTH + 0.1**_DIGITS))
    first, last = first[last > first], last[last > first]
    events, others = (np.append(0.0, np.cumsum(counts)) for counts in (tally.events, tally.others))
    events, others = events[last] - events[first], others[last] - others[first]
    filled = events + others > 0
    shares = (events[filled] / (events + others)[filled]).round(_DIGITS)
    shares = shares[np.append(shares[1:] != shares[:-1], True)]
    if len(shares) < 3:
        return np.nan
    return float(np.corrcoef(pd.Series(shares).rank(), np.arange(len(shares)))[0, 1])
