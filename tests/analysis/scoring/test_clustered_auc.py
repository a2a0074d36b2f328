"""The AUC's limits for rows in clusters, against a direct count over all pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import logitlab as ll


def rows(seed):
    random = np.random.default_rng(seed)
    stand, x = random.integers(0, 14, 300), random.normal(size=300).round(1)
    w, own = random.normal(size=(2, 14))
    frame = pd.DataFrame({"stand": stand + 100 * seed, "x": x, "w": w[stand], "plot": random.integers(0, 3, 300)})
    return frame.assign(y=random.binomial(1, ll.inverse_logit(x + (w + own)[stand])), year=random.integers(0, 9, 300))


def influences(fit, frame):
    score, ones = fit.predict(frame, "population")["probability"].to_numpy(), frame["y"].to_numpy() == 1
    wins = (np.sign(score[ones, None] - score[~ones]) + 1) / 2
    shares = np.empty(len(frame))
    shares[ones], shares[~ones] = ((wins - wins.mean()).sum(axis=axis) / wins.size for axis in (1, 0))
    return pd.Series(shares)


def variance(shares, labels):
    sums = shares.groupby(labels).sum()
    return (sums**2).sum() * len(sums) / (len(sums) - 1)


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("+ (1 | stand)", {}),
        ("+ (1 | stand/plot)", {}),
        ("", {"robust": ll.Cluster("stand")}),
        ("", {"method": ll.Gee("stand")}),
    ],
)
def test_limits_come_from_the_widest_clusters(terms, options):
    fit = ll.fit(f"y ~ x + w {terms}", rows(0), small_sample=False, **options)
    for frame, roc in ((rows(0), fit.evaluate().roc), (rows(1), fit.evaluate(rows(1)).roc)):
        assert roc.se == pytest.approx(np.sqrt(variance(influences(fit, frame), frame["stand"])))
        assert roc.auc - roc.lower == pytest.approx(stats.t.ppf(0.975, 13) * roc.se)


def bias_reduced_variance(shares, frame):
    """In each class, a cluster's sum is enlarged by 1 / sqrt(1 - the cluster's share of that class)."""
    by_class = shares.groupby([frame["y"], frame["stand"]])
    leverages = by_class.size() / by_class.size().groupby("y").transform("sum")
    return ((by_class.sum() / np.sqrt(1 - leverages)).groupby("stand").sum() ** 2).sum()


def test_by_default_the_error_is_bias_reduced_and_the_limits_are_made_on_the_log_odds():
    frame = rows(0)
    full = ll.fit("y ~ x + w", frame, robust=ll.Cluster("stand"))
    less, roc = full.update("y ~ x"), full.evaluate().roc
    assert roc.se == pytest.approx(np.sqrt(bias_reduced_variance(influences(full, frame), frame)))
    below, above = np.diff(special.logit([roc.lower, roc.auc, roc.upper])) * roc.auc * (1 - roc.auc) / roc.se
    assert below == pytest.approx(above)
    assert stats.t.ppf(0.975, 13) < above < stats.t.ppf(0.975, 3.9)
    test = roc.compare(less.evaluate().roc)
    gaps = influences(full, frame) - influences(less, frame)
    assert test.statistic == pytest.approx(test.difference / np.sqrt(bias_reduced_variance(gaps, frame)))
    assert test.p > 2 * stats.t.sf(abs(test.statistic), 13)


def test_crossed_groupings_add_up():
    frame = rows(0)
    fit = ll.fit("y ~ x + w + (1 | stand) + (1 | year)", frame, small_sample=False)
    shares = influences(fit, frame)
    parts = [variance(shares, frame[name]) for name in ("stand", "year")]
    shared = (shares.groupby([frame["stand"], frame["year"]]).sum() ** 2).sum()
    assert fit.evaluate().roc.se == pytest.approx(np.sqrt(max(sum(parts) - shared, *parts)))


def test_paired_test_and_validation_allow_for_clusters():
    frame = rows(0)
    full = ll.fit("y ~ x + w", frame, robust=ll.Cluster("stand"), small_sample=False)
    less = full.update("y ~ x")
    test = full.evaluate().roc.compare(less.evaluate().roc)
    se = np.sqrt(variance(influences(full, frame) - influences(less, frame), frame["stand"]))
    assert test.p == pytest.approx(2 * stats.t.sf(abs(test.difference) / se, 13))
    validated = full.validate(seed=1)
    assert validated.fitted.roc.se == full.evaluate().roc.se
    held = validated.held_out.roc
    assert held.auc - held.lower == pytest.approx(stats.t.ppf(0.975, 13) * held.se)


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_rows_without_two_clusters_are_independent():
    fit = ll.fit("y ~ x + w + (1 | stand)", rows(0))
    for frame in (rows(1).drop(columns="stand"), rows(1).assign(stand="one"), rows(1).assign(stand=np.nan)):
        plain = ll.roc(frame["y"], fit.predict(frame, "population")["probability"])
        assert fit.evaluate(frame).roc.lower == pytest.approx(plain.lower)
