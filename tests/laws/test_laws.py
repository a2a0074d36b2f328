"""Every law on every kind of model.

By default the kinds hold every pair of options. `pytest tests/laws --law-cases 2000 --law-seed 5` runs a long search.
"""

import traceback

import numpy as np
import pytest
from laws import agreement, calls, honesty, invariance
from laws.cases import Case
from laws.kinds import OPTIONS, WITHIN_SETS, Kind, random_kind
from laws.sample import every_pair, pairs_in

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

LAWS = {
    0: calls.each_call_answers_or_says_what_to_use,
    1: agreement.effects_are_predictions,
    2: agreement.ratios_are_ratios_of_predictions,
    3: agreement.slopes_are_derivatives,
    4: agreement.roots_give_the_probability,
    5: agreement.simulations_average_to_predictions,
    6: agreement.evaluation_scores_the_given_rows,
    7: agreement.printed_thresholds_give_the_printed_table,
    8: agreement.candidates_are_the_fits_that_they_name,
    9: invariance.order_names_and_units_change_nothing,
    10: invariance.every_form_of_the_data_agrees,
    11: invariance.aliased_terms_and_unused_columns_change_nothing,
    12: invariance.swapping_the_event_mirrors,
    13: invariance.saving_threads_and_the_command_change_nothing,
    14: honesty.what_cannot_be_estimated_is_missing,
    15: honesty.values_outside_the_data_are_flagged,
    16: honesty.only_the_same_rows_are_compared,
    17: honesty.words_tables_and_pictures_agree,
}


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        count, first = metafunc.config.getoption("law_cases"), metafunc.config.getoption("law_seed")
        random = np.random.default_rng(first)
        kinds = [random_kind(random) for _ in range(count)] if count else every_pair()
        cases = [pytest.param(kind, seed, id=f"{seed}: {kind}") for seed, kind in enumerate(kinds, 100_000 * first)]
        metafunc.parametrize(("kind", "seed"), cases)


def test_the_laws_hold(kind, seed):
    case, broken = Case(kind, seed), []
    for number, law in LAWS.items():
        try:
            law(case)
        except (Exception, pytest.fail.Exception):
            broken.append(f"Law {number}, {law.__name__}:\n{traceback.format_exc()}")
    assert not broken, "\n".join(broken)


def test_rounding_does_not_move_the_errors_of_a_family_with_groups():
    """They come from differences of the gradient, which must not depend on where the search for the mode began."""
    kind = Kind("no intercept", "laplace", "slope", "betabinomial", "probit", "proportions", "death")
    case = Case(kind, 29)
    with_twin = case.refit(case.data.assign(twin=2 * case.data["z"] + 1), f"{case.formula} + twin")
    np.testing.assert_allclose(with_twin.se, case.fresh.se, rtol=1e-6)


def test_the_sample_holds_every_pair_of_options():
    held = set().union(*map(pairs_in, every_pair()))
    random = np.random.default_rng(7)
    assert all(pairs_in(random_kind(random)) <= held for _ in range(2000))
    assert len(every_pair()) < 250


def test_every_family_and_method_is_generated():
    from logitlab.models.tables import FAMILIES, METHODS

    assert set(OPTIONS["family"]) == set(FAMILIES)
    classes = {name: getattr(make, "func", make) for name, make in METHODS.items()}
    assert {classes[name] for name in (*OPTIONS["method"], *WITHIN_SETS)} == set(classes.values())
    assert tuple(OPTIONS) == Kind._fields
