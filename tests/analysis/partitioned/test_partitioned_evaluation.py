import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close, simulated

import logitlab as ll
from logitlab.analysis.partitioned import bins as partitioned_bins

DATA = simulated(4000).assign(site=(4000 - np.arange(4000)) // 300)
DATA.loc[1000:1999, "x"] = np.nan
DATA.loc[5, "site"] = np.nan
PARTS = dd.from_pandas(DATA, npartitions=4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + f", {"weights": "w"}), ("k ~ x + (1 | f)", {"trials": "n"}), ("y ~ x", {"interval": "n"})],
)
@pytest.mark.parametrize("threshold", [0.4, "youden"])
def test_few_distinct_probabilities_give_the_exact_evaluation(formula, options, threshold):
    fit = ll.fit(formula, simulated(500, seed=1), **options)
    ours, theirs = (fit.evaluate(data, threshold, by="site") for data in (PARTS, DATA))
    assert ours.auc_error == 0
    pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-6)
    pd.testing.assert_frame_equal(ours.calibration, theirs.calibration)
    pd.testing.assert_frame_equal(ours.groups.drop(columns="auc_error"), theirs.groups)
    if "|" in formula:
        assert (ours.roc.lower, ours.notes[:-1]) == (None, theirs.notes[:-1])
        assert "no limits" in ours.notes[-1]
    else:
        assert ours.notes == theirs.notes
        close([ours.roc.lower, ours.roc.upper], [theirs.roc.lower, theirs.roc.upper])


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ z"])
def test_binning_stays_within_its_bound_and_keeps_the_classification(formula, monkeypatch):
    monkeypatch.setattr(partitioned_bins, "MOST_BINS", 300)
    ours, theirs = (ll.fit(formula, data).evaluate(threshold=0.47, by="f") for data in (PARTS, DATA))
    assert 0 < abs(ours.auc - theirs.auc) <= ours.auc_error < 0.02
    assert (abs(ours.groups["auc"] - theirs.groups["auc"]) <= ours.groups["auc_error"]).all()
    assert ours.confusion.equals(theirs.confusion)
    assert ours.notes == theirs.notes
    close(ours.bias, theirs.bias)
    close(ours.brier, theirs.brier, 1e-3)


def test_bad_rows_are_named_by_their_place_in_the_table():
    fit = ll.fit("y ~ x + f", DATA)
    with pytest.raises(ll.DataError, match='f is "q" in rows 11 and 3501'):
        fit.evaluate(dd.from_pandas(DATA.assign(f=DATA["f"].mask(DATA.index.isin([10, 3500]), "q")), npartitions=4))
    with pytest.raises(ll.DataError, match="No row can be used"):
        fit.evaluate(PARTS.partitions[1])
    with pytest.raises(ll.DataError, match='no column "stand"'):
        fit.evaluate(PARTS, by="stand")
