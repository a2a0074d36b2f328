from itertools import combinations

import numpy as np
import pytest
from support import close, simulated
from true_models import DESIGNS, held_out_aucs

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


@pytest.mark.parametrize("design", DESIGNS)
def test_it_is_nearly_that_of_new_rows_or_sites(design):
    found = held_out_aucs(design, 30)
    errors = found["default"] - found["new"]
    assert abs(errors.mean()) < 0.01 + 2.5 * errors.sem()


@pytest.mark.parametrize("scheme", [None, ll.folds(60), ll.blocks("f"), ll.bootstrap(20)])
def test_a_model_with_only_an_intercept_has_one_half(scheme):
    assert ll.fit("y ~ 1", simulated(60)).validate(scheme, seed=1).auc == 0.5


def test_the_pairs_of_two_blocks_are_scored_by_the_fit_to_the_others():
    frame, wins = simulated().assign(block=np.arange(400) % 4), []
    for pair in combinations(range(4), 2):
        held = frame["block"].isin(pair)
        rows = frame[held].assign(p=ll.fit("y ~ x + z", frame[~held]).predict(frame[held])["probability"])
        for first, second in (pair, pair[::-1]):
            events, others = (
                rows[(rows["block"] == first) & (rows["y"] == 1)],
                rows[(rows["block"] == second) & (rows["y"] == 0)],
            )
            wins.append((events[["p"]].to_numpy() > others["p"].to_numpy()).ravel())
    close(ll.fit("y ~ x + z", frame).validate(ll.blocks("block"), seed=1).auc, np.concatenate(wins).mean())
