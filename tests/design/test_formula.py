import numpy as np
import pytest
import unruly
from hypothesis import given
from hypothesis import strategies as st
from support import attempt, close, simulated

import logitlab as ll
from logitlab.design.formula import read_formula


# From attr(terms(formula), "term.labels") in R.
@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("a*b*c", "a b c a:b a:c b:c a:b:c"),
        ("b:a + a + b", "a b b:a"),
        ("(a + b + c)^2 - a:b", "a b c a:c b:c"),
        ("a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "a b a:b:c"),
        ("a + b %in% a", "a a:b"),
        ("(a + b):(c + d)", "a:c a:d b:c b:d"),
        ("a - a + b + a", "b a"),
        ("I(1/a) + I(a*1e5) + log(a+.5) + I(-a^2)", "I(1/a) I(a*1e+05) log(a+0.5) I(-a^2)"),
        ("surface(a, b)", "a b I(a^2) I(b^2) a:b"),
    ],
)
def test_terms_are_rs(right, labels):
    assert [term.label.replace(" ", "") for term in read_formula(f"y ~ {right}").fixed.terms] == labels.split()


# From colnames(model.matrix(formula, data)) in R.
@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("f:x", "(Intercept),fa:x,fb:x,fc:x"),
        ("x + f:x", "(Intercept),x,x:fb,x:fc"),
        ("0 + x + f + factor(w)", "x,fa,fb,fc,factor(w)2,factor(w)3"),
        ("f - 1 + 1", "(Intercept),fb,fc"),
        ("f/I(z>3)", "(Intercept),fb,fc,fa:I(z > 3)TRUE,fb:I(z > 3)TRUE,fc:I(z > 3)TRUE"),
        ("poly(x,1) + ns(z,df=2)", "(Intercept),poly(x, 1),ns(z, df = 2)1,ns(z, df = 2)2"),
        ("factor(f, ref='c')", '(Intercept),factor(f, ref = "c")a,factor(f, ref = "c")b'),
    ],
)
def test_columns_are_rs(right, names):
    assert ",".join(ll.fit(f"y ~ {right}", simulated()).coef.index) == names


@pytest.mark.parametrize(
    ("right", "groups"),
    [
        ("(1 | a/b)", ["(1 | b:a)", "(1 | a)"]),
        ("(x || g)", ["(1 | g)", "(0 + x | g)"]),
        ("x + (1 + x | g) + (1 | a:b)", ["(x | g)", "(1 | a:b)"]),
    ],
)
def test_group_terms_expand_as_in_lme4(right, groups):
    assert [group.text for group in read_formula(f"y ~ {right}").groups] == groups


def test_expressions_compute_what_they_say():
    frame = simulated()
    by_hand = frame.assign(
        a=-(frame["x"] ** 2) + 2**2**0.5 / frame["z"] * 3 - 1,
        b=((frame["f"] == "a") | (frame["x"] > 0) & ~(frame["z"] <= 2)).astype(float),
        c=np.log(frame["z"]) / np.log(3) * frame["f"].isin(["a", "c"]),
    )
    right = "I(-x^2 + 2^2^0.5/z*3 - 1) + I(f == 'a' | x > 0 & !z <= 2) + I(log(z, 3) * (f %in% c('a', 'c')))"
    close(ll.fit(f"y ~ {right}", frame).coef, ll.fit("y ~ a + b + c", by_hand).coef)


def test_the_dot_leaves_out_the_response_and_the_options_columns():
    fit = ll.fit("k ~ . - y", simulated(), trials="n", weights="w")
    assert list(fit.coef.index) == ["(Intercept)", "x", "z", "fb", "fc"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + * z", "missing here.\n    y ~ x \\+ \\* z\n            \\^"),
        ("y ~ log(x", "closing \\)"),
        ("y ~ soil pH", "backquotes"),
        ("y x", "operator is missing"),
        ("y", "needs a ~"),
        ("~ x", "needs a response"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x/10", r"inside I\(\)"),
        ("y ~ x*1", r"inside I\(\)"),
        ("y ~ x > 2", r"I\(x > 2\)"),
        ("y ~ x + 1 | f", "parentheses"),
        ("y ~ lgo(x)", 'Did you mean "log"'),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ zz", 'no column "zz". Did you mean "z"'),
        ("y ~ poly(x, z)", "fixed number"),
        ("y ~ poly(w, 3)", "4 distinct values"),
        ("y ~ factor(f, ref='d')", 'no level "d"'),
        ("y ~ I(f == 'A')", 'No row has the value "A"'),
        ("y ~ log(f)", "should hold numbers"),
        ("y ~ y + x", "is the response"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ factor(x):factor(z)", "limit of 2,000"),
        ("y ~ (" + "+".join(f"v{i}" for i in range(30)) + ")^20", "more than 2,000 terms"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested more than 40"),
        ("y ~ x" + " + x" * 9000, "limit is 20,000"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_explained(formula, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.fit(formula, simulated())


ATOMS = st.sampled_from(["x", "z", "f", "w", "n", ".", "0", "1", "2", "0.5", "'a'", "TRUE"])
FUNCTIONS = st.sampled_from(["I", "log", "factor", "scale", "poly", "ns", "offset", "surface", "cbind", "percent", ""])
OPERATORS = st.sampled_from(["+", "-", "*", ":", "/", "^", "%in%", "==", ">", "&", ","])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds("{} {} {}".format, inner, OPERATORS, inner) | st.builds("{}({})".format, FUNCTIONS, inner),
    max_leaves=6,
)


@given(
    st.builds("{} ~ {}".format, st.just("y") | EXPRESSIONS, EXPRESSIONS) | st.text("xyf~+-()|^:`'., 01", max_size=12)
)
def test_any_formula_gives_a_fit_or_a_clear_error(formula):
    fit, error, _ = attempt(lambda: ll.fit(formula, simulated(60)))
    assert error is not None or np.isfinite(fit.se).all()


@given(st.binary(max_size=8))
def test_any_formula_gives_a_design_or_a_clear_error(data):
    attempt(lambda: unruly.use_formula(data))
