"""Laws 1 to 8: every call agrees with `predict`."""

import re

import numpy as np
import pandas as pd
from exported import function_in
from laws.calls import refused_by
from laws.cases import LEVELS, LIMITS
from support import close

import logitlab as ll


def at_values(held, **varied):
    return pd.DataFrame(varied).assign(**{name: value for name, value in held.items() if name not in varied})


def effects_are_predictions(case):
    fit, held, xs = case.fit, case.held("x"), [-1.0, 0.3, 4.5]
    for target in case.targets:
        for interval in (None,) if case.kind.is_measured else (None, 3):
            effect = fit.effect("x", kind="adjusted", at=held | {"x": xs}, target=target, interval=interval)
            close(effect.table[LIMITS], fit.predict(at_values(held, x=xs), target, interval)[LIMITS], 1e-6)
        if case.kind.has_rows:
            _, trials = case.population_counts(case.used)
            each = fit.predict(case.used.assign(x=0.3), target, case.one_unit)["probability"]
            found = fit.effect("x", kind="average", at={"x": 0.3}, target=target).table["probability"]
            close(found, np.average(each, weights=trials), 0.02 if case.is_random else 1e-6)
    _map_cells_are_predictions(case, held)
    _means_are_predictions(case)
    _the_exported_function_predicts(case)
    if case.kind.origin not in ("published", "averaged") and set(case.predictors) - set(case.numeric) == {"f"}:
        _the_marginal_effect_mixes_predictions(case)


def _the_exported_function_predicts(case):
    """Over each row's own interval, with rows that lack a value and combinations that the data may lack."""
    rows = pd.concat([case.data.head(8).assign(f="yew"), case.data.tail(8), case.data[case.data["x"].isna()]])
    for target in case.targets:
        case.fit.export("exported.py", target)
        expected = case.fit.predict(rows, target, level=None)["probability"]
        close(function_in("exported.py")(rows), expected, 0, 2e-4 if case.is_random else 1e-6, gaps=True)


def _means_are_predictions(case):
    """And their letters are those of the contrasts."""
    if case.kind.terms == "nested factor":  # A site cannot be held while its species changes. Law 14 has its means.
        return
    held = case.held("f")
    for target in case.targets:
        means = case.fit.means("f", at=held, target=target).table
        close(means[LIMITS], case.fit.predict(at_values(held, f=LEVELS["f"]), target)[LIMITS], 1e-6, gaps=True)
    letters = dict(zip(means["f"], map(set, means["letters"]), strict=True))
    for pair in case.fit.contrasts("f", at=held).table.dropna(subset="lower").itertuples():
        one, other = pair.contrast.split(" / ")
        assert bool(letters[one] & letters[other]) == (pair.lower <= 1 <= pair.upper)
    if case.kind.has_effects and case.kind.origin != "published" and "plot" in case.formula:
        plot = case.rows.loc[2, ["plot", "stand"] if case.kind.groups == "nested" else ["plot"]].to_dict()
        if case.kind.groups != "crossed" or not case.is_random or case.kind.has_rows:
            curve = case.fit.effect("x", by="plot", at=case.held() | plot).table
            close(curve[LIMITS], case.fit.predict(pd.DataFrame([case.held() | plot]), "group")[LIMITS], 1e-6)


def _the_marginal_effect_mixes_predictions(case):
    """Numeric predictors at the population's means, and the levels by their shares on the link scale."""
    if case.kind.terms in (
        "step",
        "functions",
        "factor and number",
        "classes",
    ):  # These make factors of numbers, which are mixed too.
        return
    _, trials = case.population_counts(case.used, case.kind.sampling)
    means = {name: np.average(case.used[name], weights=trials) for name in case.numeric} | {"x": 0.3}
    shares = [trials[case.used["f"] == level].sum() for level in LEVELS["f"]]
    links = case.fit.predict(at_values(means, f=LEVELS["f"]), "typical")["link"]
    found = case.fit.effect("x", at={"x": 0.3}, target="typical").table["link"]
    close(found, np.average(links, weights=shares), 0, 0.02 if case.is_random else 1e-8)


def _map_cells_are_predictions(case, held):
    import rasterio

    xs = np.array([[-1.0, 0.25], [0.5, 4.5]], np.float32)
    grid = {"width": 2, "height": 2, "count": 1, "dtype": "float32", "transform": rasterio.Affine(10, 0, 0, 0, -10, 20)}
    with rasterio.open("x.tif", "w", **grid) as layer:
        layer.write(xs, 1)
    constants = {name: getattr(value, "item", lambda value=value: value)() for name, value in held.items()}
    ll.predict_raster(case.fit, constants | {"x": "x.tif"}, "map.tif")
    with rasterio.open("map.tif") as drawn:
        expected = case.fit.predict(at_values(held, x=xs.ravel().astype(float)))[[*LIMITS, "extrapolated"]]
        close(drawn.read().reshape(4, -1).T, expected, 1e-6, 1e-7)


def ratios_are_ratios_of_predictions(case):
    def agree(ratio, rows):
        """A Bayesian ratio is a median and the link a mean, and those differ by a small part of the spread."""
        first, second = case.fit.predict(rows, "typical")["link"]
        spread = np.log(ratio["upper"] / ratio["lower"])
        close(np.log(ratio["odds_ratio"]), second - first, 1e-6, 0.05 * spread if case.is_random else 1e-8)

    held = case.held("x")
    stated = case.held("x", "hour")  # A step from a stated hour could pass the last of its classes.
    ratios = case.fit.odds_ratios({"x": 0.5}, at=stated | {"x": 0.2}, kind=case.wald).table
    of_x = ratios[ratios["comparison"].str.match(r"x (\+|from)")]
    assert len(of_x) == 1
    agree(of_x.iloc[0], at_values(held, x=[0.2, 0.7]))
    if case.kind.terms != "nested factor":  # A site cannot be held while its species changes.
        held = case.held("f")
        contrasts = case.fit.contrasts("f", at=held).table.set_index("contrast")
        agree(contrasts.loc["oak / ash"], at_values(held, f=LEVELS["f"][:2]))
        against = case.fit.contrasts("f", against="oak", at=held).table.set_index("contrast")
        agree(against.loc["ash / oak"], at_values(held, f=["oak", "ash"]))


def slopes_are_derivatives(case):
    """By differences backwards, which never cross the step at z > 3."""
    if not case.kind.has_rows:
        return
    _, trials = case.population_counts(case.used)
    names, step = [name for name in ("x", "z", "dose", "year", "depth") if name in case.numeric], 1e-3
    for target in case.targets:
        slopes = case.fit.marginal_effects(names, target=target).table.set_index("variable")
        for name in names:
            moved = (case.used.assign(**{name: case.used[name] - back * step}) for back in range(3))
            here, one, two = (
                case.fit.predict(rows, target, case.one_unit, level=None)["probability"] for rows in moved
            )
            expected = np.average((3 * here - 4 * one + two) / (2 * step), weights=trials)
            close(
                slopes.loc[name, "estimate"],
                expected,
                1e-3,
                1e-10 + slopes.loc[name, "se"] * (0.2 if case.is_random else 1e-3),
            )
    has_plots = case.kind.has_effects and "plot" in case.formula and case.kind.groups != "nested"
    for by, target in [("f", "population"), ("plot", "group")][: 1 + has_plots]:
        moved = (case.used.assign(x=case.used["x"] + side * step) for side in (-1, 1))
        below, above = (case.fit.predict(rows, target, case.one_unit, level=None)["probability"] for rows in moved)
        sums = (
            pd.DataFrame({"slope": trials * (above - below) / (2 * step), "trials": trials})
            .groupby(case.used[by])
            .sum()
        )
        slopes = case.fit.marginal_effects("x", by=by).table.set_index(by).loc[sums.index]
        close(
            (slopes["estimate"] - sums["slope"] / sums["trials"]) / slopes["se"], 0, 0, 0.2 if case.is_random else 1e-3
        )


def roots_give_the_probability(case):
    fit, held, error = case.fit, case.held("x"), 2e-3 if case.is_random else 1e-6
    for target in case.all_targets:
        if target == "group" and case.kind.origin == "published":
            continue  # It knows no group.
        if target == "group":
            held |= {name: case.rows.loc[2, name] for name in case.fresh._fitted.spec.formula.group_columns}

        def band(xs, target=target, held=held):
            return fit.predict(at_values(held, x=list(xs)), target)

        wanted = band([0.4])["probability"].item()
        roots = fit.solve("x", wanted, held, target=target)
        assert np.abs(roots["estimate"] - 0.4).min() < 1e-3, "a root that exists was not found"
        close(band(roots["estimate"])["probability"], wanted, error)
        for _, root in roots.iterrows():
            for limit, side in ((root["lower"], -1), (root["upper"], 1)):
                if np.isfinite(limit):
                    assert np.abs(band([limit])[["lower", "upper"]] - wanted).min(axis=None) < error
                else:
                    beyond = band(root["estimate"] + side * np.geomspace(0.01, 30, 12))
                    assert ((beyond["lower"] < wanted + error) & (beyond["upper"] > wanted - error)).all()
        contour = fit.boundary(
            "z", "x", wanted, {name: held[name] for name in held.keys() - {"z"}}, target=target
        ).table
        if len(contour):
            close(fit.predict(at_values(held, z=contour["z"], x=contour["x"]), target)["probability"], wanted, error)


def simulations_average_to_predictions(case):
    fit, count = case.fit, 4000
    rows = case.rows.assign(days=2, row=range(len(case.rows)))
    for target in case.all_targets:
        expected = fit.predict(rows, target)["probability"].to_numpy()
        drawn = fit.simulate(rows, count, seed=1, target=target).to_numpy(float)
        if case.kind.response in ("counts", "cbind"):
            drawn = drawn / rows[["n"]].to_numpy()
        assert (np.abs(drawn.mean(axis=1) - expected) < 4.5 * np.sqrt(expected * (1 - expected) / count) + 1e-3).all()
        if "project" in refused_by(case.kind):
            continue
        period = 2 if case.kind.time != "none" else None
        course = ll.project(fit, rows.drop(columns=["y", "fate"]), 1, interval=period, by="row", target=target, seed=1)
        survivors = course.table.query("period == 1")["survivors"]
        close(
            survivors, expected if case.kind.time == "survival" else 1 - expected, 0, 0.04 if case.is_random else 1e-4
        )


def share_of_pairs(scores, events, others):
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    return events @ wins @ others / (events.sum() * others.sum())


def _may_pass_for_spans(case):
    """The copies of a weighted row share its outcome here, which can make a chance trend with time look certain."""
    return case.kind.response == "weighted" and case.kind.time != "none"


def evaluation_scores_the_given_rows(case):
    """The outcomes stay as they were fitted and a predictor is shuffled, as for permutation importance."""
    shuffled = case.used.assign(z=case.random().permutation(case.used["z"]), zone=case.used["hour"] > 12)
    others = shuffled.iloc[40:].assign(days=2)
    if _may_pass_for_spans(case):
        if any(note.code == "survived_spans" for note in case.fit.notes):
            return
        shuffled["days"] = 3
    for rows, (events, trials) in ((shuffled, case.population_counts(shuffled)), (others, case.counts(others))):
        for target in case.all_targets:
            result = case.fit.evaluate(rows, by="zone", target=target)
            p = case.fit.predict(rows, target)["probability"].to_numpy()
            close(result.auc, share_of_pairs(p, events, trials - events), 1e-6)
            close(result.brier, (events @ (1 - p) ** 2 + (trials - events) @ p**2) / trials.sum(), 1e-6)
    if not case.is_random:  # Over a whole surface, draws take long.
        drawn = pd.concat(panel.observed for panel in case.fit.evaluate(others).boundary("x", "z").panels)
        assert set(zip(drawn["x"], drawn["y"], strict=True)) <= set(zip(others["x"], others["z"], strict=True))


def printed_thresholds_give_the_printed_table(case):
    rows = case.used.iloc[5:].assign(x=case.used["x"].round())
    if _may_pass_for_spans(case):
        if any(note.code == "survived_spans" for note in case.fit.notes):
            return
        rows["days"] = 3
    events, trials = case.counts(rows)
    for rule in ("youden", "prevalence"):
        result = case.fit.evaluate(rows, rule)
        printed = float(re.search(r"probability of (\S+) or more", repr(result))[1])
        positive = case.fit.predict(rows, "population")["probability"].to_numpy() >= printed
        close([result.tp, result.fp], [events[positive].sum(), (trials - events)[positive].sum()])
    best = result.roc.best(replicates=20, seed=1)
    printed = float(re.search(r'": (\S+) ', repr(best))[1])
    close(case.fit.evaluate(rows, printed).sensitivity, best.sensitivity)


def candidates_are_the_fits_that_they_name(case):
    has_no_figure = case.kind.method == "firth" and case.kind.errors == "quasi"  # Neither a likelihood nor a deviance.
    if "select" in refused_by(case.kind) or has_no_figure:
        return
    selection = ll.select(case.fit, "all" if case.kind.groups == "none" else "stepwise", scope="~ . + wet")
    rows = selection.table.sample(min(20 if case.kind.groups == "none" else 3, len(selection.table)), random_state=1)
    fits = [case.refit(case.used, formula) for formula in rows["formula"]]
    figure, error = (
        "deviance" if case.kind.errors == "quasi" else "loglik",
        1e-6 if case.kind.groups == "none" else 0.01,
    )
    close(rows[figure], [getattr(fit, figure) for fit in fits], 0, error)
    close(rows["parameters"], [fit.nobs - fit.df_residual for fit in fits])
    pair = [selection.best, case.fresh]
    close(ll.compare(*pair)[figure], [getattr(fit, figure) for fit in pair], 0, error)
