"""Law 18: under a true model, `check()` raises no more false alarms than it states."""

import numpy as np
import pytest
from scipy import stats
from true_models import LAYOUTS, false_alarms, visits

import logitlab as ll
from logitlab.analysis.scoring.roc import roc_of

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def no_more_false_alarms_than_stated(layout):
    studies = 10 if any(word in layout for word in ("groups", "beta", "cover")) else 30
    assert false_alarms(layout, studies, replicates=199) <= stats.binom.ppf(0.999, studies, 0.1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_true_model_is_seldom_called_wrong(layout):
    no_more_false_alarms_than_stated(layout)


@pytest.mark.parametrize("spans", [False, True])
def test_a_wrong_model_of_visits_is_still_found_out(spans):
    frame = visits(np.random.default_rng(1), spans, 1500).assign(bent=lambda rows: np.exp(4 * rows["x"]))
    check = ll.fit("failed ~ bent", frame, interval="days", survival=False).check(seed=1)
    assert check.problems[0].check == "curvature"
    assert check.hosmer_lemeshow.p < 0.01
    assert check.pearson_simulated.p is None
    assert "fixed in advance" in check.pearson_simulated.remark


def test_spans_are_scored_for_each_unit_of_time():
    """The same nests, written both ways. A span's own probability would rank the survivors highest."""
    by_visit, by_span = (
        ll.fit("failed ~ x", visits(np.random.default_rng(2), spans, 600), interval="days") for spans in (False, True)
    )
    assert by_span.evaluate().auc == pytest.approx(roc_of(by_visit.validate(seed=1).per_unit).auc, abs=0.02)
    assert by_span.validate(seed=1).auc > 0.55
