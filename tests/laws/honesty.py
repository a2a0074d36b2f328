"""Laws 14 to 17: nothing is made up. Law 18, on false alarms, needs many fits of one kind and has its own test."""

import numpy as np
import pytest
from laws.agreement import at_values
from laws.calls import refused_by
from laws.cases import LIMITS
from matplotlib.colors import to_rgb
from support import close

import logitlab as ll
from logitlab.present.style import RED


def what_cannot_be_estimated_is_missing(case):
    fit = case.fit
    assert fit.predict(case.rows)[LIMITS].notna().all(axis=None)
    if case.kind.terms == "empty cell":
        cell, rows = {"f": "yew", "soil": "wet"}, case.rows.assign(f="yew", soil="wet")
        contrasts = fit.contrasts("soil", by="f").table
        for table, figure in (
            (fit.predict(rows), "probability"),
            (fit.effect("x", at=cell).table, "probability"),
            (fit.solve("x", at=cell), "estimate"),
            (fit.means("f").table.query("f == 'yew'"), "probability"),
            (contrasts[contrasts["f"] == "yew"], "odds_ratio"),
        ):
            assert table[[figure, "lower", "upper"]].isna().all(axis=None)
            assert table["remark"].str.contains("not estimable").all()
        assert fit.simulate(rows, seed=1).isna().all(axis=None)
        assert contrasts["odds_ratio"].notna().sum() == 2
    if case.kind.terms == "nested factor":
        held = case.held("f", "site")
        sites = at_values(held, f=["ash", "ash", "oak", "oak"], site=["ash1", "ash2", "oak1", "oak2"])
        expected = fit.predict(sites, "typical")["link"] @ np.array([-0.5, -0.5, 0.5, 0.5])
        found = fit.contrasts("f", at=held).table.set_index("contrast").loc["oak / ash", "odds_ratio"]
        close(np.log(found), expected, 0, 0.1 if case.is_random else 1e-7)
        links = fit.means("f", at=held, target="typical").table["link"]
        close(links[1] - links[0], expected, 0, 0.1 if case.is_random else 1e-7)


def values_outside_the_data_are_flagged(case):
    fit, outside = case.fit, case.held("x") | {"z": 9.0}
    wanted = fit.predict(at_values(outside, x=[0.4]), "population")["probability"].item()
    for table in (
        fit.predict(case.rows.assign(z=9.0)),
        fit.effect("x", kind="adjusted", at=outside).table,
        fit.solve("x", wanted, outside, target="population"),
        fit.contrasts("f", at={"z": 9.0}).table,
        fit.means("f", at={"z": 9.0}).table,
        fit.odds_ratios({"x": 0.5}, at={"x": 20.0}, kind=case.wald).table.filter(regex="^x from", axis=0),
    ):
        assert table["extrapolated"].all()
    assert not fit.predict(case.rows)["extrapolated"].any()
    ratios = fit.odds_ratios(kind=case.wald).table
    assert not ratios.dropna(subset="odds_ratio")["extrapolated"].any()
    if case.kind.terms == "two values" and case.kind.origin != "published":
        assert set(fit.solve("x")["wet"]) == {0, 1}


def only_the_same_rows_are_compared(case):
    """Two tables that are sorted by outcome have equal responses and labels, and are still different."""
    data = case.used.assign(n=4, w=2, k=case.used["y"] * 3, share=case.used["y"] * 0.75).sort_values("y")
    data["cover"] = 0.25 + data["y"] / 2
    first, second = (data.groupby("y").nth(slice(start, start + 30)).reset_index(drop=True) for start in (0, 3))
    own, other = case.fit.evaluate(first).roc, case.fit.evaluate(second).roc
    with pytest.raises(ll.OptionError, match="same rows"):
        own.compare(other)
    assert own.compare(case.fit.evaluate(first.copy()).roc).difference == 0
    if "compare" not in refused_by(case.kind) and not case.is_random:
        fits = [case.refit(case.used.drop(case.used.index[row])) for row in (0, 1)]
        with pytest.raises(ll.OptionError, match="different"):
            ll.compare(*fits)


def words_tables_and_pictures_agree(case):
    effect = case.fit.effect("x", kind="adjusted")
    close(ll.plot(effect).axes[0].lines[0].get_ydata(), effect.table["probability"], gaps=True)
    means = case.fit.means("f")
    close(ll.plot(means).axes[0].lines[0].get_ydata(), means.table["probability"], gaps=True)
    scores = case.fit.evaluate(case.used)
    assert f"{scores.auc:.3f}" in repr(scores)
    curve = ll.plot(scores, "roc").axes[0].lines[1]
    close(abs(np.trapezoid(curve.get_ydata(), curve.get_xdata())), scores.auc, 0, 0.005)
    if not case.kind.has_rows or case.is_random:
        return
    validation = case.fit.validate(ll.blocks("observer", 4), seed=1)
    curve = ll.plot(validation, "roc").axes[0].lines[1]
    close(abs(np.trapezoid(curve.get_ydata(), curve.get_xdata())), validation.table.loc["auc", "held_out"], 0, 0.005)
    check = case.fit.check(seed=1, replicates=19)
    assert f"{check.binned['outside'].sum()} of {len(check.binned)} outside" in repr(check)
    assert _red_points(ll.plot(check, "binned")) == check.binned["outside_expected"].sum()
    if check.half_normal is not None and not check.problems:
        assert not _red_points(ll.plot(check, "half_normal"))


def _red_points(figure):
    colours = np.vstack([marks.get_facecolors() for marks in figure.axes[0].collections])
    return np.isclose(colours[:, :3], to_rgb(RED)).all(axis=1).sum()
