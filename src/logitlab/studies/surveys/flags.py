"""What each group adds to an estimate, and the doubts that a survey raises."""

import numpy as np
import pandas as pd
from scipy import special

from logitlab.errors import Note
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.studies.surveys.layout import Layout
from logitlab.studies.surveys.sightability import Sightings
from logitlab.wording import counted, listing, plural

# The groups that carry half of an estimate are few if they are this many, or this share of all.
_FEW_GROUPS, _FEW_SHARE = 5, 0.05
# A group that carries this much is flagged even if they are not.
_LARGE_SHARE = 0.2
# With a larger standard error in its log-odds, a correction is so skewed that it is usually too small.
_UNCERTAIN_SE = 1.0
# Such corrections matter if their plain values, 1/p, would add this share to an estimate.
_UNCERTAIN_SHARE = 0.2


def groups_table(layout: Layout, sightings: Sightings) -> pd.DataFrame:
    """One row for each of `sightings.rows`. A share is of the estimate of the count, in the group's own survey."""
    cells, count = layout.cells[sightings.rows], layout.amounts[sightings.rows, 0]
    correction = 1 + sightings.mean_of([own.missed for own in sightings.models])
    animals, surveys = count * correction / layout.flown_share[cells], layout.surveys[cells]
    totals = np.bincount(surveys, animals)[surveys]
    share, dominant = animals / np.where(totals > 0, totals, np.inf), np.zeros(len(count), dtype=bool)
    for survey in np.unique(surveys):
        dominant[surveys == survey] = _dominant(share[surveys == survey])
    return pd.DataFrame(
        {
            "count": count,
            "probability": sightings.mean_of([special.expit(own.link) for own in sightings.models]),
            "correction": correction,
            "estimate": animals,
            "share": share,
            "extrapolated": sightings.outside,
            "dominant": dominant,
        }
    )


def _dominant(shares: Floats) -> Mask:
    """Groups with equal shares are treated alike, so their order does not matter."""
    ranked = np.sort(shares[shares > 0])[::-1]
    if not len(ranked):
        return np.zeros(len(shares), dtype=bool)
    heaviest = shares >= ranked[np.searchsorted(np.cumsum(ranked), 0.5, side="right")] * (1 - 1e-9)
    are_few = heaviest.sum() <= max(_FEW_GROUPS, _FEW_SHARE * len(ranked))
    return np.asarray(heaviest if are_few else shares >= _LARGE_SHARE)


def doubts_on_groups(layout: Layout, sightings: Sightings, groups: pd.DataFrame, names: list[str]) -> list[Note]:
    """`names` say of which estimate each survey's doubts speak."""
    surveys, shares = layout.surveys[layout.cells[sightings.rows]], groups["share"].to_numpy()
    plain = sightings.mean_of([np.exp(-own.link) for own in sightings.models])
    shortfall = shares * ((1 + plain) / groups["correction"].to_numpy() - 1)
    is_uncertain = sightings.mean_of([np.sum(own.moves**2, axis=1) for own in sightings.models]) > _UNCERTAIN_SE**2
    doubts = []
    for survey, name in enumerate(names):
        own = surveys == survey
        if (outside := own & sightings.outside).any():
            doubts.append(_outside_doubt(sightings.rows[outside], shares[outside].sum(), name))
        if (dominant := own & groups["dominant"].to_numpy()).any():
            doubts.append(_dominant_doubt(sightings.rows[dominant], shares[dominant].sum(), name))
        if shortfall[uncertain := own & is_uncertain].sum() > _UNCERTAIN_SHARE:
            doubts.append(_uncertain_doubt(sightings.rows[uncertain], name))
    return doubts


def _carry(rows: Ints, share: float, name: str) -> str:
    amount = "under 1%" if share < 0.005 else f"{share:.0%}"
    return f"{plural(len(rows), 'carries', 'carry')} {amount} of {name}"


def _outside_doubt(rows: Ints, share: float, name: str) -> Note:
    text = (
        f"The survey has a group outside the range of the trials in {ROWS}, so its correction is an extrapolation. "
        f"{plural(len(rows), 'It', 'These groups')} {_carry(rows, share, name)}."
    )
    return Note(text, "outside_trials", doubt=True, rows=rows)


def _dominant_doubt(rows: Ints, share: float, name: str) -> Note:
    text = (
        f"Only {counted(len(rows), 'group')} {_carry(rows, share, name)}: {ROWS} of the survey. Check the counts and "
        "predictors there. If they are right, the estimate rests on few sightings and its limits are rough."
    )
    return Note(text, "dominant_groups", doubt=True, rows=rows)


def _uncertain_doubt(rows: Ints, name: str) -> Note:
    text = (
        f"The trials say little of the chance of seeing a group like that in {ROWS} of the survey, so {name} and its "
        "limits may be far too low. Fit a simpler model, or make more trials under such conditions."
    )
    return Note(text, "uncertain_corrections", doubt=True, rows=rows)


def notes_on_errors(layout: Layout, sightings: Sightings, single_plot: Mask, sampling: Floats) -> list[Note]:
    """`sampling` is that part of each variance that is reported."""
    notes = []
    if len(lone := np.flatnonzero(single_plot).tolist()):
        text = (
            f"Only one plot was flown in {listing(map(layout.name_of, lone), most=3)}, which cannot show how plots "
            "differ. The variance of a total is then too large, and a ratio has no limits. Merge such a stratum "
            "with a similar one."
        )
        notes.append(Note(text, "single_plot", doubt=True))
    if not sightings.has_covariance:
        text = (
            "The equation has no covariance, so each correction is 1/p, and the model's error, which is often the "
            f"largest, is not known. There are no limits. For those, give {keyword('vcov')} to ll.from_coefficients."
        )
        notes.append(Note(text, "no_covariance", doubt=True))
    if (sampling < 0).any():
        text = (
            "A variance due to sampling is estimated as negative, because those plots differ less than missed groups "
            "alone would make them. It is kept, so that the sum of the three parts has no bias."
        )
        notes.append(Note(text, "negative_variance"))
    return notes
