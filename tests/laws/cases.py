"""A kind of model with small, awkward, simulated data, and its fit."""

from functools import cached_property

import numpy as np
import pandas as pd
from laws.kinds import GROUPS, TERMS

import logitlab as ll

_RESPONSES = {
    "0/1": ("y", {}),
    "words": ("fate", {"event": "lost"}),
    "weighted": ("y", {"weights": "w"}),
    "counts": ("k", {"trials": "n"}),
    "cbind": ("cbind(k, n - k)", {}),
    "proportions": ("share", {"trials": "n"}),
    "cover": ("cover", {}),
    "cover with zeros and ones": ("cover", {}),
}
PRECISION = 6.0
# By so much z grows in a day, where it advances.
STEP = 0.25
LEVELS = {"f": ["ash", "oak", "yew"], "soil": ["dry", "wet"]}
GROUP_COLUMNS = ("plot", "stand", "observer")
LIMITS = ["probability", "lower", "upper"]


def awkward_data(kind, random):
    """Unbalanced groups, an empty cell, sites within species, raw years, zero doses and tied values."""
    count = int(random.integers(170, 260))
    plot = random.choice(18, count, p=random.dirichlet(np.full(18, 6.0)))
    f = random.choice(LEVELS["f"], count, p=[0.45, 0.3, 0.25])
    data = pd.DataFrame(
        {
            "x": random.normal(size=count).round(2),
            "z": random.integers(5, 26, count) / 5,
            "f": f,
            "soil": random.choice(LEVELS["soil"], count),
            "site": np.char.add(f, random.choice(["1", "2"], count)),
            "dose": random.choice([0, 1e1, 1e3, 1e5], count),
            "year": random.integers(2005, 2017, count),
            "effort": random.uniform(-0.4, 0.4, count).round(2),
            "wet": random.integers(0, 2, count),
            "hour": random.uniform(0.5, 24, count).round(1),
            "depth": random.uniform(0, 6, count).round(1) + 0.05,
            "plot": [f"p{code}" for code in plot],
            "stand": [f"s{code // 2}" for code in plot],
            "observer": random.choice(list("ABCDEFG"), count),
            "days": random.integers(1, 4, count),
            "n": random.integers(2, 7, count),
            "w": random.integers(1, 4, count),
            "region": np.where(random.random(count) < 0.1, "far", "near"),
        }
    )
    if kind.terms == "empty cell":
        data.loc[data["f"] == "yew", "soil"] = "dry"
    eta = 0.7 * data["x"] + 0.25 * (data["z"] - 3) + np.where(f == "oak", 0.5, 0.0) - 0.5
    if kind.has_smooths:
        eta += 0.8 * np.cos(2 * data["x"]) + 0.6 * np.sin(data["hour"] / 4)
    eta += random.normal(0, 0.7, 18)[plot] + random.normal(0, 0.4, 18)[plot] * data["x"]
    eta += random.normal(0, 0.5, 12)[data["year"] - 2005]
    probability = ll.inverse_logit(eta)
    if kind.time != "none":
        lasted = ll.inverse_logit(1 - eta if kind.time == "death" else 1.7 + eta) ** data["days"]
        probability = 1 - lasted if kind.time == "death" else lasted
    if kind.family != "binomial":
        probability = random.beta(probability * PRECISION, (1 - probability) * PRECISION).clip(1e-9, 1 - 1e-9)
    if kind.is_measured:
        data["cover"] = probability
    if kind.response == "cover with zeros and ones":
        latent = eta + random.logistic(size=count)
        data["cover"] = np.select([latent < -2.5, latent > 2], [0.0, 1.0], probability)
    data = with_outcomes(data, random.binomial(1, probability), random.binomial(data["n"], probability))
    if kind.rows == "missing":
        for name in ("x", "f", "z"):
            data.loc[random.choice(count, 3), name] = None
    return data


def with_outcomes(data, y, k):
    return data.assign(y=y, fate=np.where(y == 1, "lost", "kept"), k=k, share=k / data["n"])


class Case:
    """`fit` is the model as its user has it, and `fresh` the fit that it came from."""

    def __init__(self, kind, seed):
        self.kind, self.seed = kind, seed
        response, self.options = _RESPONSES[kind.response]
        if kind.response == "proportions" and kind.origin == "published":
            response = "k / n"  # Without rows to look at, a bare column of so many trials is taken for counts.
        self.formula = " + ".join(filter(None, [f"{response} ~ {TERMS[kind.terms]}", GROUPS[kind.groups]]))
        self.options = self.options | _options_of(kind)
        for attempt in range(10):
            self.data = awkward_data(kind, np.random.default_rng([seed, attempt]))
            try:
                self.fresh = ll.fit(self.formula, self.data, **self.options)
                break
            except (ll.SeparationError, ll.ConvergenceError):
                continue
        self.fit = self.as_its_user_has_it(self.fresh, self.data)

    def random(self):
        return np.random.default_rng([self.seed, 99])

    def refit(self, data=None, formula=None, **options):
        data = self.data if data is None else data
        return ll.fit(formula or self.formula, data, **self.options | options)

    def as_its_user_has_it(self, fit, data):
        if self.kind.origin == "calibrated":
            return fit.calibrate(data[data["plot"].isin(["p1", "p2"])])
        if self.kind.origin == "published":
            return self._published(fit)
        if self.kind.origin == "fitted":
            return fit
        fit.save("origin.json")
        return ll.load("origin.json", data if self.kind.has_rows else None)

    def _published(self, fit):
        names = (group.name for group in fit._fitted.spec.formula.groups)
        variances = {name: group.covariance for name, group in zip(names, fit._fitted.estimate.groups, strict=True)}
        levels = {"f": LEVELS["f"]} | ({"fate": ["kept", "lost"]} if self.kind.response == "words" else {})
        ranges = {name: (self.used[name].min(), self.used[name].max()) for name in self.numeric}
        shared = {
            name: self.options[name]
            for name in ("link", "trials", "interval", "survival", "advance")
            if name in self.options
        }
        return ll.from_coefficients(self.formula, fit.coef, fit.vcov, variances, levels, ranges=ranges, **shared)

    @cached_property
    def used(self):
        rows = self.data.dropna()
        return rows[rows["region"] == "near"] if self.kind.rows == "subset" else rows

    @cached_property
    def predictors(self):
        return list(self.fresh._fitted.spec.sources)

    @cached_property
    def numeric(self):
        return [name for name in self.predictors if self.data[name].dtype.kind in "if"]

    @cached_property
    def rows(self):
        """Some rows to predict for one unit of time. Two are of new groups."""
        rows = self.used.sample(10, random_state=self.seed).drop(columns="days").reset_index(drop=True)
        rows.loc[:1, list(GROUP_COLUMNS)] = "new"
        return rows

    def held(self, *free):
        """One fitted row's value of every other predictor."""
        row = self.rows.iloc[2]
        return {name: row[name] for name in self.predictors if name not in free}

    def steps(self, **multiples):
        """The option with which these columns advance, each by its multiple of the usual step."""
        if self.kind.within == "still":
            return {}
        return {"advance": {name: multiple * STEP for name, multiple in multiples.items()}}

    @property
    def targets(self):
        return ["population", "typical"] if self.kind.has_effects else ["population"]

    @property
    def all_targets(self):
        return [*self.targets, "group"] if self.kind.has_effects else self.targets

    @property
    def one_unit(self):
        """The `interval` that asks for one unit of time. A measured share has no time."""
        return None if self.kind.is_measured else 1

    @property
    def is_random(self):
        return self.kind.method == "bayes" and self.kind.origin != "published"

    @property
    def wald(self):
        """For limits and tests that need no rows."""
        return None if self.is_random else "wald"

    @property
    def refit_error(self):
        """How far two fits of one model may differ in a probability: by Monte Carlo error, or where a search stops."""
        if self.kind.method == "bayes":
            return 0.06
        return 1e-5 if self.kind.groups == "none" else 2e-3

    def counts(self, rows):
        """The events and the trials of some rows."""
        if self.kind.is_measured:
            return rows["cover"].to_numpy(), np.ones(len(rows))
        if self.kind.has_counts:
            return rows["k"].to_numpy(float), rows["n"].to_numpy(float)
        weighted = self.kind.response == "weighted" and self.kind.origin != "published"
        trials = rows["w"].to_numpy(float) if weighted else np.ones(len(rows))
        return rows["y"].to_numpy() * trials, trials

    def population_counts(self, rows, sampling=None):
        """The same, with each class weighted to the population's prevalence."""
        events, trials = self.counts(rows)
        if (sampling or (self.kind.sampling if self.kind.has_rows else "fair")) == "fair":
            return events, trials
        share, prevalence = events.sum() / trials.sum(), self.options["prevalence"]
        weighted = events * prevalence / share
        return weighted, weighted + (trials - events) * (1 - prevalence) / (1 - share)


def _options_of(kind):
    methods = {"ridge": ll.Ridge(1.0), "gee": ll.Gee("plot"), "bayes": ll.Bayes(draws=600, chains=2, seed=1)}
    options = {"family": kind.family, "link": kind.link, "method": methods.get(kind.method, kind.method)}
    if kind.time != "none":
        options |= {"interval": "days", "survival": kind.time == "survival"}
    if kind.within == "advancing":
        options["advance"] = {"z": STEP}
    if kind.errors == "quasi":
        options["dispersion"] = "quasi"
    elif kind.errors != "model":
        options["robust"] = ll.Cluster("plot") if kind.errors == "cluster" else kind.errors
    if kind.sampling == "prevalence":
        options["prevalence"] = 0.2
    if kind.rows == "subset":
        options["subset"] = 'region == "near"'
    return options
