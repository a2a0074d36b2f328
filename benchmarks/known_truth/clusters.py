"""Clustered errors, GEE and the AUC of clustered rows."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.layouts import FIXED, GROUPS, grouped
from known_truth.study import ALPHA, SPACE, holds, holds_auc, limits, rejections, study

# The bridge distribution then has an SD near 1.
_BRIDGE = 0.875
_POINTS = {"x": np.array([-1.0, 0.0, 1.5]), "w": np.array([0.0, 0.0, 1.0]), "z": np.zeros(3)}


def _clustered_rows(random, layout):
    """The clusters' effects come from the bridge distribution, under which the population's curve is logistic."""
    angle = _BRIDGE * np.pi * random.random(layout.groups)
    effects = np.log(np.sin(angle) / np.sin(_BRIDGE * np.pi - angle)) / _BRIDGE
    return grouped(random, layout, effects, scale=_BRIDGE)[0]


def _sandwich(random, layout, name, **options):
    data, intercept = _clustered_rows(random, layout), layout.intercept
    fit = ll.fit(f"{FIXED} + z", data, **options)
    held = holds(fit.confint(), [intercept, 0.5, 0.5, 0])
    chances = special.expit(intercept + 0.5 * (_POINTS["x"] + _POINTS["w"]))
    treatments = random.permutation(np.arange(layout.groups) % 3).astype(str)
    by_treatment = ll.fit("y ~ x + factor(f)", data | {"f": treatments[layout.codes]}, **options)
    return {
        limits(f"Coefficient within clusters, {name}"): held[1],
        limits(f"Coefficients between clusters, {name}"): held[[0, 2, 3]],
        limits(f"Predictions, {name}"): holds(fit.predict(_POINTS), chances),
        rejections(f"A term between clusters, {name}"): fit.tests().loc["z", "p"] < ALPHA,
        rejections(f"Three treatments of whole clusters, {name}"): by_treatment.tests()["p"].iloc[1] < ALPHA,
        rejections(f"Their contrasts, any of three, {name}"): by_treatment.contrasts("f").table["p"].min() < ALPHA,
    }


@study(1000, GROUPS)
def clustered(random, layout):
    return _sandwich(random, layout, "clustered errors", robust=ll.Cluster("g"))


@study(1000, GROUPS)
def gee(random, layout):
    return _sandwich(random, layout, "GEE", method=ll.Gee("g"))


@study(1000, GROUPS)
def clustered_auc(random, layout):
    fit = ll.fit(FIXED, _clustered_rows(random, layout), robust=ll.Cluster("g"))
    x, w = SPACE[0], layout.between(SPACE[1])
    scores, chances = fit.coef["x"] * x + fit.coef["w"] * w, special.expit(layout.intercept + 0.5 * (x + w))
    new = _clustered_rows(random, layout)
    return {limits("AUC on new clusters"): holds_auc(fit.evaluate(new).roc, chances, scores)}


@study(1500, GROUPS)
def clustered_aucs(random, layout):
    """Two scores with the same AUC: x and w together, each blurred by an error of its own that has both parts."""
    rows, rocs = _clustered_rows(random, layout), []
    for _ in range(2):
        error = random.normal(size=len(rows["x"])) + 0.5 * random.normal(size=layout.groups)[layout.codes]
        scored = rows | {"score": rows["x"] + rows["w"] + error}
        rocs.append(ll.fit("y ~ offset(score)", scored, robust=ll.Cluster("g")).evaluate().roc)
    return {rejections("Two AUCs in clusters"): rocs[0].compare(rocs[1]).p < ALPHA}
