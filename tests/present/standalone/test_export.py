"""An exported model gives what `predict` gives for a new group, in Python, in R and in LibreOffice."""

import ast
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from exported import column_of, function_in, in_libreoffice, in_r, needs, run_r
from scipy import integrate, stats
from support import attempt, close, simulated

import logitlab as ll
from logitlab.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

# Names and levels that mean something in a spreadsheet, in Python or in R.
NAMES = ["=1+1", "np", "frame", "lambda", "if", 'a"b\\c {0} %s', "δ13C (‰)", "樹高", "probability", "result", "A1"]
LEVELS = ["=2+3", "@x", "*", "oak", "Oak", '"); stop("x', "'''\"\"\"", "a\\", "#N/A", "Größe 𝛑", "<5", "-a"]


@cache
def table():
    frame, random = simulated(600), np.random.default_rng(1)
    count = len(frame)
    plot, observer = random.integers(0, 24, count), random.integers(0, 8, count)
    eta = 0.8 * frame["x"] + np.sin(2 * frame["z"]) + random.normal(0, 1.2, 24)[plot]
    eta += random.normal(0, 0.7, 24)[plot] * frame["x"] + random.normal(0, 0.8, 8)[observer]
    chance, latent = ll.inverse_logit(eta), eta + random.logistic(size=count)
    cover = random.beta(6 * chance, 6 * (1 - chance)).clip(1e-6, 1 - 1e-6)
    return frame.assign(
        y=random.binomial(1, chance),
        k=random.binomial(frame["n"], cover),
        cover=cover,
        ends=np.select([latent < -3, latent > 3], [0.0, 1.0], cover),
        zeros=np.where(latent < -3, 0.0, cover),
        plot=[f"p{code}" for code in plot],
        stand=[f"s{code // 3}" for code in plot],
        observer=[f"o{code}" for code in observer],
        soil=np.where((frame["f"] == "c") | (random.random(count) < 0.5), "dry", "wet"),
        wet=random.random(count) < 0.5,
        year=random.integers(2005, 2010, count),
        dose=random.choice([0.1, 0.3, 1e5], count),
        days=random.choice([0.5, 1, 2, 3.25, 7], count),
        hour=random.uniform(0, 24, count).round(1),
        lon=random.uniform(10, 14, count).round(1),
        lat=random.uniform(58, 61, count).round(0),
        date=pd.Timestamp("2023-11-01") + pd.to_timedelta(random.integers(0, 200, count), "D"),
        kind=random.choice(LEVELS, count),
        many=[f"m{code}" for code in np.arange(count) % 45],
        **{name: random.normal(size=count) for name in NAMES},
    )


def fit(formula, **options):
    return lambda: ll.fit(formula, table(), **options)


def loaded():
    ll.fit("y ~ scale(x) + ns(z, 2) + f + (1 | plot)", table()).save("model.json")
    return ll.load("model.json")


def published(variance):
    coef, levels = {"(Intercept)": -4.0, "x": 0.5, "fb": 1.0, "fc": -1.0}, {"f": list("abc")}
    return lambda: ll.from_coefficients("y ~ x + f", coef, None, {"plot": variance}, levels, interval="days")


def averaged():
    formulas = ["y ~ x + year", "y ~ x + factor(year) + offset(z / 9)", "y ~ x + f * soil", "y ~ x + s(z, k = 4)"]
    return ll.average([ll.fit(formula, table(), interval="days", survival=False) for formula in formulas])


FEW_DRAWS = ll.Bayes(draws=100, chains=2, seed=1)
ADVANCING = {"interval": "days", "survival": True, "advance": {"z": 0.25, "hour": 1}}
MODELS = {
    "intercept": fit("y ~ 1"),
    "factors": fit("y ~ 0 + f * x + wet + factor(year, ref = 2007) + as.factor(dose) + z:f"),
    "many levels": fit("y ~ x + many", method="firth"),
    "empty cell": fit("y ~ x + I(2 * x) + f * soil"),
    "functions": fit(
        "y ~ log(z) + log(n, 3) + log2(w) + log10(dose) + log1p(hour) + exp(x / 3) + sqrt(days) + abs(x) + "
        "sin(2 * pi * hour / 24) + cos(lon) + pmin(x, z - 3, 1) + pmax(lat, 59, -Inf) + offset(-0.2 * z) + offset(0.1)"
    ),
    "arithmetic": fit("y ~ I(-x^2) + I(z^-1^2 - (x - z)) + I(x / (z * 2) / -w) + I((-z)^3) + I(2^-x) + I(wet * +x)"),
    "conditions": fit(
        'y ~ I(x > 0 & !wet | z <= 2) + I(f != "a") + I(f %in% c("b", "a")):x + I((z >= 3) + (x < 1)) + '
        'I(year %in% c(2005, 2008)) + ifelse(x > 0, log(x), 0) + ifelse(wet, soil, "none") + I(w == 2) + I(n & w - 1)'
    ),
    "labels and numbers": fit('y ~ year + factor(year):x + I(year == "2006"):z + factor(pmin(n, 3)) + factor(x > 1)'),
    "classes": fit(
        "y ~ cut(z, 3) + cut(n, c(1, 3, 8), include.lowest = TRUE) + cut(x, c(-Inf, 0, Inf)) + "
        'cut(days, c(0.5, 2, 7), right = FALSE, include.lowest = TRUE, labels = c("short", "long"))'
    ),
    "bases": fit("y ~ poly(z, 3) + ns(x, 3):f + bs(hour, df = 5) + I(scale(year)^2) + poly(lon, 2, raw = TRUE)"),
    "written bases": fit("y ~ bs(z, knots = 3, degree = 1) + scale(x, 1, 2) + ns(log(n), 1) + poly(w, 1)"),
    "raw year": fit("y ~ year + I(year^2) + day_of_year(date)"),
    "smooths": fit(
        'y ~ s(z, by = f, k = 5) + f + x + s(x) + s(hour, bs = "cc", period = c(0, 24)) + s(n, bs = "cr", k = 4)'
    ),
    "surfaces": fit("y ~ s(x, z, k = 12) + s(lon, lat, k = 6, degrees = TRUE) + te(hour, log(n), k = 3)"),
    "text": fit("y ~ kind + " + " + ".join(f"`{name}`" for name in NAMES)),
    "codes": fit("y ~ x + z", missing=[-999]),
    "prevalence": fit("y ~ x + f", prevalence=0.02),
    "weighted prevalence": fit("y ~ x + f", prevalence=0.02, link="probit"),
    "cloglog": fit("k ~ x", trials="n", link="cloglog", dispersion="quasi"),
    **{
        f"{link}, survival={survival}": fit("y ~ x + (1 | plot)", link=link, interval="days", survival=survival)
        for link in ("logit", "probit", "cloglog")
        for survival in (False, True)
    },
    "slopes": fit("y ~ x + f + (x | plot)"),
    "nested": fit("y ~ x + (1 | stand/plot)", method="laplace", link="probit"),
    "crossed": fit("y ~ x + (x || plot) + (wet | observer)", method="laplace", link="cloglog"),
    "marginal": fit("y ~ x + (1 | plot)", method="mql1"),
    "beta-binomial": fit("k ~ x + f", trials="n", family="betabinomial", interval="days", survival=False),
    "beta": fit("cover ~ x", family="beta", link="probit"),
    "beta with zeros": fit("zeros ~ x", family="beta"),
    "ordered beta": fit("ends ~ x + (1 | plot)", family="beta", method="laplace"),
    "advancing": fit("y ~ z + I(z^2) + f + I(hour > 20)", **ADVANCING),
    "advancing in groups": fit("y ~ scale(hour) + (x | plot)", **ADVANCING, method="laplace"),
    "advancing curves": fit(
        "y ~ ns(z, 2) + cut(hour, c(-9, 9, 45))", **ADVANCING | {"survival": False}, link="cloglog"
    ),
    "loaded": loaded,
    "published": published(1.5),
    "huge variance": published(900.0),
    "calibrated": lambda: ll.fit("y ~ x + (1 | plot)", table()).calibrate(table().head(20)),
    "Bayesian": fit("y ~ x + f", method=FEW_DRAWS),
    "Bayesian with groups": fit("y ~ x + f + (x | plot)", method=FEW_DRAWS),
    "Bayesian smooth": fit("y ~ s(z, k = 4) + s(lon, lat, k = 4)", method=FEW_DRAWS),
    "averaged": averaged,
}
# The two agree to rounding, which a square of raw years magnifies. But `predict` averages over groups only to 1e-8, or
# to 1e-5 over a long time, as a test below shows; and it interpolates among draws.
ROUNDING, AVERAGING = 1e-11, 1e-7
ERRORS = {"raw year": 1e-9, "Bayesian with groups": 1e-4} | {name: 1e-5 for name in MODELS if "survival=" in name}


@cache
def model(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ll.LogitlabWarning)
        return MODELS[name]()


@cache
def new_rows():
    """Fitted rows of new groups, and then one row for each thing that may be awkward or wrong."""
    usual = table().drop(columns=["plot", "stand", "observer"]).head(12)
    changes = [{"x": 9.0, "hour": 50.0}, {"x": -7.0, "hour": -3.0, "lon": 20.0}, {"x": 0.0, "n": 1}, {"n": 3}]
    changes += [{"z": 7.0}, {"z": -1.0}, {"z": 0.0}, {"n": 9}, {"year": 2030}, {"dose": 0.2}, {"z": -999.0}]
    changes += [{"f": "d"}, {"f": "A"}, {"kind": "OAK"}, {"kind": "o?k"}, {"f": "c", "soil": "wet"}]
    changes += [{name: None} for name in ("x", "f", "days", "year", "date", "wet")]
    changes += [{"days": days} for days in (0.0, -1.0, 0.5, 2.0, 7.0, 40.5)] + [{"kind": level} for level in LEVELS]
    return pd.DataFrame([*usual.to_dict("records"), *(usual.iloc[0].to_dict() | change for change in changes)])


@cache
def expected(name):
    """`predict` stops at the rows that it refuses, so these are taken out until it answers."""
    rows = new_rows()
    while (outcome := attempt(partial(model(name).predict, rows)))[1] is not None:
        assert len(outcome[1].rows)
        rows = rows.drop(rows.index[list(outcome[1].rows)])
    found = outcome[0].reindex(new_rows().index)
    assert found["probability"].head(12).notna().all()
    return found


def export_all(folder, suffix):
    files = {name: f"model{count}{suffix}" for count, name in enumerate(MODELS)}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, file in files.items():
            model(name).export(file)
    return files


def require_agreement(results):
    """A row must also be missing in both or in neither."""
    faults = []
    for name, found in results.items():
        wanted, allowed = expected(name)["probability"], AVERAGING if "target" in expected(name) else ROUNDING
        wrong = np.flatnonzero(~np.isclose(found, wanted, 0, ERRORS.get(name, allowed), equal_nan=True))
        faults += [f"{name}, row {row}: {found[row]} for {wanted[row]}" for row in wrong[:3]]
    assert not faults, "\n".join(faults)


def test_python_gives_the_predictions(tmp_path):
    files = export_all(tmp_path, ".py")
    require_agreement({name: function_in(file)(new_rows()) for name, file in files.items()})
    for file in files.values():
        nodes = ast.walk(ast.parse(Path(file).read_text("utf-8")))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert {own.name for node in imports for own in node.names} == {"math", "numpy", "pandas"}
    assert function_in(files["slopes"])(new_rows().head(0)).shape == (0,)


@needs("Rscript")
def test_r_gives_the_predictions(tmp_path):
    files = export_all(tmp_path, ".R")
    results = in_r(dict.fromkeys(files.values(), new_rows()), tmp_path)
    require_agreement({name: results[file] for name, file in files.items()})


@needs("soffice")
def test_libreoffice_gives_the_predictions(tmp_path, monkeypatch):
    monkeypatch.setattr("logitlab.present.standalone.workbook.ROWS_WITH_FORMULAS", len(new_rows()) + 1)
    files, results = export_all(tmp_path, ".xlsx"), {}
    computed = in_libreoffice(dict.fromkeys(files.values(), new_rows()), tmp_path)
    close(column_of(computed[files.pop("intercept")], "probability"), table()["y"].mean(), 1e-9)
    flags = {}
    for name, file in files.items():
        *values, empty = column_of(computed[file], "predicted_probability" if name == "text" else "probability")
        assert not empty
        results[name] = np.array([np.nan if value == "#N/A" else value for value in values], float)
        flags[name] = np.array(column_of(computed[file], "extrapolated")[:-1], object)
    require_agreement(results)
    for name, own in flags.items():
        given = ~np.isnan(results[name])
        assert own[given].astype(bool).tolist() == expected(name)["extrapolated"][given].tolist(), name


@pytest.mark.parametrize("variance", [0.01, 2.0, 400.0])
def test_the_average_over_groups_is_the_integral(variance):
    coef = {"(Intercept)": -2.0, "x": 1.0}
    ll.from_coefficients("y ~ x", coef, None, {"plot": variance}, link="probit", interval="days").export("model.py")

    def integral(days):
        def weighted(score):
            return stats.norm.pdf(score) * -np.expm1(days * stats.norm.logsf(-1.5 + variance**0.5 * score))

        return integrate.quad(weighted, -9, 9, points=np.linspace(-1, 1, 11), epsabs=1e-12, epsrel=1e-12)[0]

    close(function_in("model.py")({"x": 0.5, "days": [1, 40]}), [integral(1), integral(40)], 0, 1e-9)


def test_what_predict_refuses_is_among_the_rows():
    """So the comparisons above also show that such a row gets no number."""
    rows, missing = new_rows(), {name: expected(name)["probability"].isna() for name in ("empty cell", "codes")}
    assert (
        missing["empty cell"][(rows["f"] == "d") | ((rows["f"] == "c") & (rows["soil"] == "wet"))].tolist()
        == [True] * 2
    )
    assert missing["codes"][rows["z"] == -999].tolist() == [True]


def test_a_workbook_holds_text_as_text_and_no_stale_result():
    model("text").export("text.xlsx")
    book, stored = openpyxl.load_workbook("text.xlsx"), openpyxl.load_workbook("text.xlsx", data_only=True)
    page, inputs = book["Predict"], len(NAMES) + 1
    assert [cell.value for cell in page[1][:inputs]] == ["kind", *NAMES]
    assert {row[0] for row in book["Tables"].values} >= set(LEVELS)
    formulas = [cell for own in book for row in own.rows for cell in row if cell.data_type == "f"]
    assert all(cell.parent is page and cell.row > 1 and cell.column > inputs for cell in formulas)
    assert {stored["Predict"][cell.coordinate].value for cell in formulas} == {None}
    assert not any('"' in cell.value.replace('""', "") for cell in formulas)
    close([value for _, value in list(book["Parameters"].values)[1:]], model("text").coef, 1e-15, 0)


def test_a_line_break_in_a_name_starts_no_line_of_code():
    name = "x\nraise SystemExit"
    data = table().assign(**{name: table()["x"]}, f=table()["f"] + "\rraise SystemExit")
    fitted = ll.fit(f"y ~ `{name}` + f", data)
    fitted.export("model.py")
    close(function_in("model.py")(data), fitted.predict()["probability"])


def test_the_interval_is_each_rows_own_or_one_unit_or_as_asked():
    fitted, rows = model("logit, survival=False"), new_rows().head(5)
    fitted.export("model.py")
    predict = function_in("model.py")
    close(predict(rows.drop(columns="days")), fitted.predict(rows, interval=1)["probability"], 1e-6)
    for interval in (5, "n"):
        close(predict(rows, interval), fitted.predict(rows, interval=interval)["probability"], 1e-6)


@needs("Rscript")
def test_r_takes_its_own_types_and_an_interval():
    fitted = ll.fit("y ~ f + wet + day_of_year(date) + factor(dose)", table(), interval=2, survival=False)
    fitted.export("model.R")
    printed = run_r(
        """source("model.R")
        rows <- data.frame(f = factor(c("c", "b")), wet = c(1, 0), dose = c(1e5, 0.1 + 0.2))
        rows$date <- as.Date("2024-03-01")
        stopifnot(identical(ls(), c("predict", "rows")), length(predict(rows[0, ])) == 0)
        stopifnot(is.na(predict(transform(rows, date = "01/03/2024"))), inherits(try(predict(rows[-1])), "try-error"))
        cat(sprintf("%.17g", c(predict(rows), predict(rows, 5))))"""
    )
    rows = {"f": ["c", "b"], "wet": [True, False], "date": ["2024-03-01"] * 2, "dose": [1e5, 0.3]}
    close(printed.split(), pd.concat([fitted.predict(rows, interval=time)["probability"] for time in (1, 5)]), 1e-12)


def test_the_command_exports_a_saved_model_for_either_target(capsys):
    model("slopes").save("model.json")
    rows = new_rows().head(5)
    for target in ("population", "typical"):
        assert run(["export", "model.json", "-o", "model.py", "--target", target]) == 0
        close(function_in("model.py")(rows), model("slopes").predict(rows, target)["probability"], 1e-6)
    assert "for a typical group" in Path("model.py").read_text("utf-8")
    assert run(["export", "model.json", "-o", "model.docx"]) == 2
    assert ".xlsx, .py or .R" in capsys.readouterr().err


def test_what_cannot_be_exported_says_why_and_writes_nothing():
    with pytest.raises(ll.NotApplicableError, match="new group"):
        model("slopes").export("model.py", "group")
    with pytest.raises(ll.NotApplicableError, match="strata"):
        ll.fit("y ~ x + strata(plot)", table()).export("model.py")
    long_term = ll.fit("y ~ I(" + " + ".join(["x * z"] * 2000) + ")", table())
    with pytest.raises(ll.NotApplicableError, match="too long to be exported"):
        long_term.export("model.py")
    with pytest.raises(ll.NotApplicableError, match="longer than a spreadsheet allows. Export it as .py or .R"):
        ll.fit("y ~ poly(hour, 12) + z", table(), **ADVANCING).export("model.xlsx")
    assert list(Path().iterdir()) == []


def test_the_fitted_file_is_never_replaced():
    table()[["y", "x"]].to_excel("trees.xlsx", index=False)
    with pytest.raises(ll.OptionError, match="is an input"):
        ll.fit("y ~ x", "trees.xlsx").export("trees.xlsx")
