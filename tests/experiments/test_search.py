"""Ranges and pruning."""

import numpy as np
import pytest

import netkiln as nk
from sweep_cases import SCORES, curve, network

optuna = pytest.importorskip("optuna")
SPACE = {"learning_rate": nk.Range(1e-6, 0.1, log=True), "layers.0.units": nk.Range(2, 6), "beta_1": [0.5, 0.9]}


def search(tries, space=SPACE, **options):
    return nk.sweep(network(), curve(), space, tries=tries, epochs=6, batch_size=64, progress=False, **options)


def test_a_search_closes_in_and_prunes_as_optunas_median_pruner_would(orders):
    from netkiln.experiments.search import RANDOM_TRIES, known_by

    table, runs = search(22, {"learning_rate": SPACE["learning_rate"]}).table, nk.Runs()
    rates = np.log10(table["learning_rate"])
    assert rates.between(-6, -1).all()
    assert rates[RANDOM_TRIES:].median() > rates[:RANDOM_TRIES].median() + 0.5
    assert {"finished", "pruned"} == set(table["status"][RANDOM_TRIES:])

    curves = [runs.history(name)["val_loss"].tolist() for name in table["run"]]
    for number in range(len(table)):
        study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1))
        for earlier in table.index[: known_by(number)][table["status"][: known_by(number)] == "finished"]:
            study.add_trial(optuna.create_trial(value=0, intermediate_values=dict(enumerate(curves[earlier]))))
        trial, verdicts = study.ask(), []
        for epoch, loss in enumerate(curves[number][:5]):
            trial.report(loss, epoch)
            verdicts.append(trial.should_prune())
        assert verdicts == [False] * (len(verdicts) - 1) + [table["status"][number] == "pruned"]


def test_a_search_resumes_and_does_not_depend_on_the_number_of_workers(orders):
    search(11, workers=1)
    resumed = search(13, workers=1).table
    assert len(orders) == 13
    assert search(13, workers=7, folder="other").table[[*SPACE, *SCORES]].equals(resumed[[*SPACE, *SCORES]])


def test_without_pruning_every_trial_runs_to_its_end(orders):
    assert set(search(13, prune=False).table["epochs"]) == {6}


def test_a_range_follows_its_option_and_a_repeated_setting_is_not_run_twice(orders):
    result = nk.sweep(network(), curve(), {"layers.0.units": nk.Range(1, 2)}, tries=12, progress=False)
    assert (sorted(result.table["layers.0.units"]), result.progress) == ([1, 2], (2, 2))
    table = nk.sweep(network(), curve(), {"weight_decay": nk.Range(0, 1)}, tries=2, progress=False).table
    assert table["weight_decay"].between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize(("low", "high", "log"), [(0, 1, True), (2, 1, False), ("a", 1, False), (0, np.inf, False)])
def test_a_range_that_makes_no_sense_is_refused(low, high, log):
    with pytest.raises(nk.NetkilnError, match="Range"):
        nk.Range(low, high, log=log)
