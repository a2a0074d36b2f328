import numpy as np
import pytest
from support import close, simulated

import logitlab as ll

FRAME = simulated().assign(share=lambda rows: rows["k"] / rows["n"], pct=lambda rows: 100 * rows["share"])


@pytest.mark.parametrize(
    ("no", "yes", "event"),
    [
        (False, True, None),
        ("no", "YES", None),
        ("N", "Y", None),
        ("Absent", "Present", None),
        ("0", "1", None),
        ("dead", "alive", "alive"),
        (2, 1, 1),
        (2.0, 1.0, "1"),
        (1, 0, 0),
        (True, False, False),
        ("yes", "no", "No"),
    ],
)
def test_two_values(no, yes, event):
    fit = ll.fit("r ~ x", FRAME.assign(r=np.where(FRAME["y"], yes, no)), event=event)
    close(fit.coef, ll.fit("y ~ x", FRAME).coef)
    assert fit.event == yes


def test_yes_and_no_in_mixed_case():
    spelled = np.where(FRAME["y"], np.where(FRAME["x"] > 0, "Yes", "yes"), np.where(FRAME["z"] > 3, "NO", "no"))
    close(ll.fit("r ~ x", FRAME.assign(r=spelled)).coef, ll.fit("y ~ x", FRAME).coef)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("cbind(k, n - k)", {}),
        ("share", {"trials": "n"}),
        ("share", {"weights": "n"}),
        ("k / n", {"weights": "n"}),
        ("I(k / n)", {"trials": "n"}),
        ("percent(pct)", {"trials": "n"}),
        ("signs", {"trials": "n"}),
    ],
)
def test_every_form_of_counts_is_the_same_fit(response, options):
    fit = ll.fit(f"{response} ~ x", FRAME.assign(signs=FRAME["pct"].astype(str) + "%"), **options)
    counts = ll.fit("k ~ x", FRAME, trials="n")
    for key in ("coef", "se", "loglik", "bic", "nobs"):
        close(getattr(fit, key), getattr(counts, key))


def test_zeros_and_ones_are_counts_unless_written_as_shares():
    def share(response, frame=FRAME):
        return ll.inverse_logit(ll.fit(f"{response} ~ 1", frame, trials=10).coef.iloc[0])

    close(share("y"), FRAME["y"].mean() / 10)
    close(share("y / 1"), FRAME["y"].mean())
    FRAME.assign(r=np.where(FRAME["y"], "100%", "0%")).to_csv("signs.csv")
    close([share("r", "signs.csv"), share("r", ll.read_table("signs.csv"))], FRAME["y"].mean())


def test_a_proportion_is_never_rounded():
    fit = ll.fit("p ~ 1", {"p": [0.33, 0.21]}, trials=10)
    close(ll.inverse_logit(fit.coef), [0.27])


@pytest.mark.parametrize(
    ("response", "options", "words"),
    [
        ("w", {}, "not 0/1.*trials="),
        ("f", {}, 'must have two values, but has 3: "a", "b" and "c"'),
        ("I(y + 1)", {}, "reverse every sign.*event=2"),
        ("y", {"event": "dead"}, "not a value of y"),
        ("share", {}, 'trials=.*dispersion="quasi"'),
        ("pct", {"trials": "n"}, r"percent\(pct\)"),
        ("percent(share)", {"trials": "n"}, "No value of share exceeds 1"),
        ("n / k", {"trials": "n"}, "not a finite number"),
        ("n / w", {"trials": "n"}, "outside 0 to 1"),
        ("n", {"trials": "w"}, r"exceeds its trials \(w\)"),
        ("cbind(k, k - n)", {}, "negative"),
        ("cbind(k, n)", {"trials": "n"}, "trials= does not apply"),
        ("k", {"trials": "n", "event": 1}, "event= does not apply"),
        ("k", {"trials": "z"}, "whole number"),
        ("y", {"weights": "x"}, "zero or a positive number"),
        ("n", {"trials": "n"}, "only one value"),
    ],
)
def test_what_cannot_be_read_is_explained(response, options, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.fit(f"{response} ~ x", FRAME, **options)


def test_pc_is_short_for_per_cent():
    with pytest.raises(ll.DataError, match=r"percent\(mort_pc\)"):
        ll.fit("mort_pc ~ x", FRAME.assign(mort_pc=FRAME["pct"].round()), trials=500)
