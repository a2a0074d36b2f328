import numpy as np
import pytest
from scipy import stats
from support import close, simulated

import logitlab as ll

GROWTH = ll.example("growth")


def fieller(fit, probability, critical):
    """The roots of (a + b x - target)² = critical² var(a + b x)."""
    (a, b), ((aa, ab), (_, bb)) = fit.coef - [ll.logit(probability), 0], fit.vcov.to_numpy() * critical**2
    return np.sort(np.roots([b * b - bb, 2 * (a * b - ab), a * a - aa]))


@pytest.mark.parametrize("dispersion", ["binomial", "quasi"])
@pytest.mark.parametrize("probability", [0.5, 0.01])
@pytest.mark.parametrize(("term", "back"), [("temp", np.positive), ("log(temp)", np.exp)])
def test_limits_are_fiellers(dispersion, probability, term, back):
    fit = ll.fit(f"positive ~ {term}", GROWTH, trials=10, dispersion=dispersion)
    fit.save("model.json")
    root = ll.load("model.json").solve("temp", probability).iloc[0]
    critical = stats.norm.ppf(0.975) if dispersion == "binomial" else stats.t.ppf(0.975, 98)
    close(root["estimate"], back((ll.logit(probability) - fit.coef.iloc[0]) / fit.coef.iloc[1]))
    close(root[["lower", "upper"]], back(fieller(fit, probability, critical)))
    assert root["extrapolated"] == (probability == 0.01)


def test_every_root_for_every_level():
    frame = simulated(3000).assign(
        y=lambda rows: np.where(rows["x"].abs() > 1.3, 0, rows["y"]) | (rows.index % 50 == 0)
    )
    fit = ll.fit("y ~ poly(x, 2) * f + ns(z, 2)", frame)
    roots = fit.solve("x", [0.2, 0.3], at={"z": 2})
    assert roots["f"].tolist() == list("aabbcc") * 2
    for column, limit in (("estimate", "probability"), ("lower", None), ("upper", None)):
        predicted = fit.predict(roots.assign(x=roots[column]))
        reached = (
            predicted[[limit] if limit else ["lower", "upper"]].sub(roots["probability"], axis=0).abs().min(axis=1)
        )
        close(reached, 0, 0, 1e-9)


def test_no_root_and_no_limit_are_said():
    curved = ll.fit("positive ~ temp + I(temp^2)", GROWTH, trials=10)
    with pytest.warns(ll.LogitlabWarning, match="no root"):
        assert curved.solve("temp", 0.999)["remark"].tolist() == ["no root: the probability stays below"]
    flat = ll.fit("y ~ w", simulated())
    root = flat.solve("w", simulated()["y"].mean()).iloc[0]
    assert (root["lower"], root["upper"]) == (-np.inf, np.inf)
    assert ll.fit("y ~ log(w)", simulated()).solve("w", simulated()["y"].mean())["lower"][0] == 0


def test_targets_with_group_terms():
    fit = ll.fit("dead ~ log(dbh) + (1 | stand)", ll.example("pines"))
    for target, at in (("population", None), ("typical", None), ("group", {"stand": 3})):
        dbh = fit.solve("dbh", 0.06, at, target=target)["estimate"]
        close(fit.predict({"dbh": dbh, "stand": 3}, target)["probability"], [0.06], 1e-6)


def test_a_published_equation_solves_without_limits():
    model = ll.from_coefficients(
        "y ~ log10(dose) + sex", {"(Intercept)": -9, "log10(dose)": 3, "sexM": 3}, levels={"sex": ["F", "M"]}
    )
    roots = model.solve("dose", 0.5)
    close(roots["estimate"], [1000, 100])
    assert roots[["lower", "upper"]].isna().all(axis=None)


def test_a_boundary_its_band_and_its_safe_limit():
    tested = GROWTH[GROWTH["temp"] / 6 + GROWTH["ph"] / 0.5 > 11.5]
    fit = ll.fit("positive ~ surface(temp, ph) + salt", tested, trials="tubes")
    table = fit.boundary("temp", "ph", 0.1, at={"salt": 2}).table.assign(salt=2)
    bounded = table[np.isfinite(table["lower"])]  # Far below the tested pH, the quadratic's band never closes.
    assert len(bounded)
    close(fit.predict(table)["probability"], 0.1)
    close(fit.predict(bounded.assign(ph=bounded["lower"]))["upper"], 0.1)
    close(fit.predict(bounded.assign(ph=bounded["safe"]), level=0.9)["upper"], 0.1)
    assert set(table["safe_side"]) == {"below"}
    assert table["extrapolated"].any()
    assert not table["extrapolated"][0]
