"""The kinds of model on which every law is tried. A new family, term or option joins these lists."""

from typing import NamedTuple

# Every structure has x, z and the factor f, so that a law can ask about them.
TERMS = {
    "lines": "x + z + f",
    "interaction": "x * f + z",
    "empty cell": "x + z + f * soil",
    "nested factor": "x + z + f / site",
    "square": "x + I(x^2) + z + f",
    "spline": "ns(x, 2) + z + f",
    "zero dose": "x + z + f + log10(dose + 1)",
    "step": "x + z + I(z > 3) + f",
    "raw year": "x + z + f + year",
    "offset": "x + z + f + offset(0.3 * x + effort)",
    "two values": "x + z + f + wet",
    "functions": "x + z + f + sin(2 * pi * hour / 24) + pmax(depth, 2) + cut(hour, c(0, 12, 24))",
    "no intercept": "0 + f + x + z",
    "factor and number": "x + z + f + factor(wet) + wet:hour + hour",
    "classes": "x + z + f * cut(depth, c(0, 1, 5.5, 7))",
    "slopes alone": "x:f + x:soil + z",
    "smooths": "z + f + s(x, k = 5) + s(hour, depth, k = 6)",
    "smooths by": 'z + f + s(x, k = 4, bs = "cr", by = f) + s(hour, k = 4, bs = "cc", period = c(0, 24))',
}
WITH_SMOOTHS = ("reml", "quadrature", "ep", "laplace", "bayes")
GROUPS = {
    "none": "",
    "intercept": "(1 | plot)",
    "slope": "(x | plot)",
    "nested": "(1 | stand/plot)",
    "crossed": "(1 | plot) + (1 | observer)",
    "also a predictor": "year + (1 | year)",
}
SINGLE_LEVEL = ("ml", "reml", "firth", "ridge", "gee")
MULTILEVEL = ("quadrature", "ep", "laplace", "mql1", "pql2")
# Its fits have no probabilities of the event, so test_matched_sets.py generates them and tries the laws.
WITHIN_SETS = ("conditional",)
ANY_FAMILY = ("ml", "reml", "quadrature", "ep", "laplace")
WITH_ADVANCE = ("ml", "ridge", "quadrature", "ep", "laplace")
MEASURED = ("cover", "cover with zeros and ones")
OPTIONS = {
    "terms": tuple(TERMS),
    "method": (*SINGLE_LEVEL, *MULTILEVEL, "bayes"),
    "groups": tuple(GROUPS),
    "family": ("binomial", "betabinomial", "beta"),
    "link": ("logit", "probit", "cloglog"),
    "response": ("0/1", "words", "weighted", "counts", "cbind", "proportions", *MEASURED),
    "time": ("none", "death", "survival"),
    "errors": ("model", "quasi", "HC3", "cluster"),
    "sampling": ("fair", "prevalence"),
    "rows": ("complete", "missing", "subset"),
    "origin": ("fitted", "loaded", "loaded with rows", "published", "calibrated"),
    "within": ("still", "advancing"),
}
# This only spares the generator many draws that it would reject.
_NARROWED = {"beta": {"response": MEASURED, "time": ("none",), "sampling": ("fair",), "within": ("still",)}}
# A published equation has no learned knots or classes, and a coefficient for every column.
_PUBLISHABLE = ("lines", "interaction", "square", "zero dose", "raw year", "offset", "two values", "no intercept")


class Kind(NamedTuple):
    terms: str = "lines"
    method: str = "ml"
    groups: str = "none"
    family: str = "binomial"
    link: str = "logit"
    response: str = "0/1"
    time: str = "none"
    errors: str = "model"
    sampling: str = "fair"
    rows: str = "complete"
    origin: str = "fitted"
    within: str = "still"

    def __str__(self):
        return ", ".join(value for value, usual in zip(self, Kind(), strict=True) if value != usual) or "plain"

    @property
    def has_counts(self):
        return self.response in ("counts", "cbind", "proportions")

    @property
    def is_measured(self):
        return self.response in MEASURED

    @property
    def has_effects(self):
        """MQL describes the mean over groups."""
        return self.groups != "none" and self.method != "mql1"

    @property
    def has_smooths(self):
        return self.terms.startswith("smooths")

    @property
    def has_rows(self):
        return self.origin not in ("loaded", "published")

    @property
    def weighs_classes(self):
        shifts_intercept = self.link == "logit" and self.time == "none" and self.terms != "no intercept"
        return self.sampling == "prevalence" and not shifts_intercept

    @property
    def can_be_fitted(self):
        """The combinations that the manual allows."""
        grouped, takes_sandwich = self.groups != "none", self.method in ("ml", "firth", "ridge")
        obstacles = (
            grouped and self.method in SINGLE_LEVEL,
            not grouped and self.method in MULTILEVEL,
            self.method not in WITH_SMOOTHS if self.has_smooths else self.method == "reml",
            self.method in ("quadrature", "mql1", "pql2") and self.groups == "crossed",
            self.errors in ("HC3", "cluster") and not takes_sandwich,
            self.errors == "quasi" and (not self.has_counts or self.method in ("quadrature", "ep", "laplace", "bayes")),
            self.weighs_classes and not takes_sandwich,
            self.origin == "calibrated" and not self.has_effects,
            self.origin == "published" and (self.terms not in _PUBLISHABLE or self.method == "mql1"),
        )
        return not any(obstacles) and self._suits_its_family and (self.within == "still" or self._can_advance)

    @property
    def _can_advance(self):
        is_plain = self.family == "binomial" and self.sampling == "fair" and not self.has_smooths
        return is_plain and self.time != "none" and self.method in WITH_ADVANCE

    @property
    def _suits_its_family(self):
        if self.family == "binomial":
            return not self.is_measured
        obstacles = (
            self.method not in ANY_FAMILY,
            self.errors == "quasi" or self.sampling == "prevalence" or self.origin == "published",
            self.family == "betabinomial" and not self.has_counts,
            self.family == "beta" and (not self.is_measured or self.time != "none"),
            self.response == "cover with zeros and ones" and self.link != "logit",
        )
        return not any(obstacles)


def random_kind(random):
    """Each method is as likely as any other, though some allow far more combinations. So is each of its families."""
    method = str(random.choice(OPTIONS["method"]))
    family = str(random.choice(OPTIONS["family"])) if method in ANY_FAMILY else "binomial"
    choices = OPTIONS | {"method": (method,), "family": (family,)} | _NARROWED.get(family, {})
    while True:
        shares = random.random(len(choices))
        kind = Kind(*(values[int(share * len(values))] for values, share in zip(choices.values(), shares, strict=True)))
        if kind.can_be_fitted:
            return kind
