"""Store one model of each kind in the current format, with its predictions. Run it once for each new version."""

from pathlib import Path

import logitlab as ll
from logitlab.api.fields import predictor_of
from logitlab.models.saving.file import FORMAT_VERSION

MULTILEVEL = "dead ~ log(dbh) + (1 | stand)"


def models():
    """Each model's name, the fit, and the rows to predict."""
    pines, growth = ll.example("pines"), ll.example("growth")
    stands = pines["stand"].unique()
    few = pines[pines["stand"].isin(stands[:12])]
    trees = pines[pines["stand"].isin([*stands[:2], stands[12]])].groupby("stand").head(3)
    plain = 'positive ~ poly(temp, 2) + ns(ph, 2) + scale(salt) + factor(salt > 3, ref = "TRUE")'
    yield "plain", ll.fit(plain, growth, trials="tubes", link="probit", dispersion="quasi"), growth[::41]
    multilevel = ll.fit(MULTILEVEL, few, interval="years")
    yield "multilevel", multilevel, trees
    yield "calibrated", multilevel.calibrate(pines[pines["stand"] == stands[12]]), trees
    yield "crossed", ll.fit("dead ~ dbh + (scale(dbh) | stand) + (1 | species)", few), trees
    yield "quasi_likelihood", ll.fit(MULTILEVEL, few, method="pql2"), trees
    yield "gee", ll.fit("dead ~ dbh + species", pines, method=ll.Gee("stand")), trees
    yield "bayesian", ll.fit(MULTILEVEL, few, method=ll.Bayes(draws=100, chains=1, seed=1)), trees
    options = {"interval": "years", "event": 0, "survival": True, "subset": "dbh > 5", "method": ll.Ridge(0.5)}
    yield "survival", ll.fit("dead ~ bs(dbh, df = 4) + cut(basal_area, 3)", pines, **options), trees
    yield "advancing", ll.fit("dead ~ log(dbh) + species", few, interval="years", advance={"dbh": 0.3}), trees
    seeds, quadrats = ll.example("germination"), ll.example("quadrats").rename(columns={"site": "stand"})
    yield "beta_binomial", ll.fit("germinated ~ species", seeds, trials="seeds", family="betabinomial"), seeds[::24]
    yield "ordered_beta", ll.fit("percent(cover) ~ shade + (1 | stand)", quadrats, family="beta"), quadrats[::25]
    smooths = 'dead ~ s(dbh, k = 4, bs = "cr", by = species) + species + s(log(dbh), basal_area, k = 6)'
    yield "smooths", ll.fit(smooths, few), trees
    yield "tensor", ll.fit("positive ~ te(temp, ph, k = 3) + s(salt, k = 4)", growth, trials="tubes"), growth[::41]
    steps = ll.example("steps")
    matched = "used ~ ns(cover, 2) + habitat + log(road):sex + strata(animal, step)"
    yield "matched", ll.fit(matched, steps, robust=ll.Cluster("animal")), steps[:11]
    candidates = ["dead ~ dbh", "dead ~ log(dbh) + species", MULTILEVEL]
    yield "average", ll.average([ll.fit(formula, few) for formula in candidates]), trees
    coef = {"(Intercept)": -1.5, "log(dbh)": -0.6}
    yield "published", ll.from_coefficients(MULTILEVEL, coef, variances={"stand": 0.8}), trees


def answers(fit, rows):
    """What the file alone decides. Limits are left out, since a later release may compute better ones."""
    typical = fit.predict(rows, target="typical" if "stand" in predictor_of(fit).spec.group_levels else None)
    one_unit = None if predictor_of(fit).family.continuous or predictor_of(fit).spec.formula.strata else 1
    return fit.predict(rows, interval=one_unit)[["probability"]].join(typical[["link", "link_se"]]).astype(float)


if __name__ == "__main__":
    folder = Path(__file__).parent / f"version_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, fit, rows in models():
        fit.save(folder / f"{name}.json")
        rows.join(answers(fit, rows)).to_csv(folder / f"{name}.csv", index=False)
