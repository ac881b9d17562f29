"""Against SciPy. tests/slow/test_coverage.py simulates how often the intervals hold."""

import numpy as np
import pytest

stats = pytest.importorskip("scipy.stats")

from netkiln.evaluation.uncertainty import Units, of_mean, of_ratio, of_share, p_value  # noqa: E402


@pytest.mark.parametrize(("hits", "rows"), [(0, 5), (5, 5), (3, 7), (2, 900), (45, 50)])
def test_a_share_of_independent_rows_has_the_exact_binomial_interval(hits, rows):
    found = of_share(np.arange(rows) < hits, Units.of_rows(rows))
    assert found[1:] == pytest.approx(tuple(stats.binomtest(hits, rows).proportion_ci()))


def test_copies_within_a_group_make_nothing_surer():
    values, units = np.random.default_rng(0).normal(0.3, size=11), Units.of_groups(np.arange(11).repeat(20))
    assert of_mean(values.repeat(20), units)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    exact = stats.permutation_test([values], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert p_value(values.repeat(20), units) == pytest.approx(exact.pvalue)
    alone, copied = of_share(values > 0, Units.of_rows(11)), of_share(values.repeat(20) > 0, units)
    assert copied.low <= alone.low < alone.high <= copied.high


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (8, 2), (30, 18)])
def test_the_difference_of_two_accuracies_has_mcnemars_exact_test(wins, losses):
    differences = np.repeat([1.0, -1, 0], [wins, losses, 200])
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert p_value(differences, Units.of_rows(len(differences))) == pytest.approx(expected, abs=0.012 * (wins > 12))


@pytest.mark.parametrize("errors", [[60, 100, 180, 180.1], [90, 90.1, 140, 200]])
def test_two_stretches_with_nearly_the_same_error_do_not_blow_the_interval_up(errors):
    found = of_ratio(np.mean(errors), np.array(errors), np.ones(4), Units.in_time(4))
    assert 10 < found.low < min(errors)
    assert max(errors) < found.high < 3000
