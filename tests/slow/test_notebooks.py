"""Every notebook runs from top to bottom in a real kernel, and comes out as its text says."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(each for each in ROOT.glob("notebooks/**/*.ipynb") if ".ipynb_checkpoints" not in each.parts)

# What each tells its reader, as expressions over its own variables.
CLAIMS = {
    "tour": ["scores['accuracy'] > 0.95 > 0.5 > scores['baseline_accuracy']"],
    "table": [
        "(rmse := report.scores.loc['rmse'])['model'] < 300 and 700 < rmse['constant'] < 800",
        "rmse['p_linear'] > 0.05",
        "importance['importance'].idxmax() == 'flipper_length_mm'",
        "set(importance.query('low <= 0 <= high').index) == {'island', 'year'}",
        "(answers['body_mass_g'].between(answers['body_mass_g_low_90'], answers['body_mass_g_high_90'])).all()",
    ],
    "forecast": [
        "0.3 < (mae := backtest.scores['mae'])['model'] < 0.65",
        "mae['model'] < mae['smoothing'] < 2 * mae['model'] < min(mae['last_value'], mae['last_season'])",
        "0 < (rise := future['co2'].to_numpy() - months['co2'][-12:].to_numpy()).min() < rise.max() < 3",
    ],
    "photos": ["0.7 < report.scores.loc['accuracy', 'model'] < 0.9", "len(data.test) == 23"],
    "text": [
        "'TextBase' in [type(each).__name__ for each in model.layers]",
        "(accuracy := report.scores.loc['accuracy'])['model'] > 0.8 and accuracy['p_linear'] < 0.05",
        "accuracy['model'] > accuracy['linear']",
        "list(answers['liked']) == ['yes', 'no', 'yes']",
        "answers.filter(like='probability').max(axis=1).argmin() == 2",
        "(words := reasons.words.set_index('word')['contribution'])['died'] < 0 < words['clear,']",
    ],
    "online": [
        "errors['trained once'][:24].mean() < 0.4",
        "errors['trained once'][-24:].mean() > errors['last month again'][-24:].mean()",
        "errors['learning online'].rolling(24).mean().dropna().between(0.15, 0.5).all()",
        "list(latest['date']) == [pd.Timestamp('2002-01-01')]",
    ],
    "own-layer": [
        "np.allclose(shares, [[0.731, 0.269]], atol=1e-3)",
        "scores['accuracy'] > 0.95",
        "len(set(digits)) == 10",
        "loaded.fingerprint == model.fingerprint",
    ],
    "elsewhere": [
        "printed.split()[1:] == list(answers['species'])",
        "np.allclose(probabilities, answers.filter(like='probability'), atol=1e-5)",
        "accuracies.min() > 0.9",
    ],
    "1-mlp": [
        "max(right[:2]) < 0.7 and abs(right[1] - right[0]) < 0.05 and right[2] > 0.95",
        "(np.diff(losses) < 0).all()",
    ],
    "2-cnn": [
        "len(x) == 1258",
        "min(right['MLP'][0], right['CNN'][0]) > 0.97",
        "0.5 < right['MLP'][1] < 0.7 and right['CNN'][1] > 0.93",
        "sum(w.size for w in cnn.get_weights()) < sum(w.size for w in mlp.get_weights())",
    ],
    "3-transfer-learning": [
        "same[0] < 0.4 and same[1] > 0.55",
        "results.loc[2, 'from scratch'] < 0.3 and 0.4 < results.loc[2, 'pretrained'] < 0.6",
        "(results['pretrained'] > results['from scratch'] + 0.1).all()",
        "(results.loc[18] > results.loc[2]).all()",
    ],
    "4-rnn-and-rtrl": [
        "difference < 1e-6",
        "race['BPTT, K = 2'].max() < 0.8",
        "race.iloc[-1][['BPTT, K = 16', 'RTRL']].min() > 0.95",
        "(race['RTRL'] > 0.95).idxmax() < (race['BPTT, K = 16'] > 0.95).idxmax()",
        "costs['RTRL'].seconds > 5 * costs['BPTT, K = 16'].seconds",
    ],
    "5-attention": [
        "np.fliplr(before).diagonal().mean() < 0.25 and np.fliplr(after).diagonal().min() > 0.5",
        "np.allclose(weights @ values, [20, 10, 20], atol=1)",
        "right[0] > 0.99 and 0.2 < right[1] < 0.4",
    ],
    "6-vae": [
        "np.allclose(spreads['VAE'], [0, 0, 1, 1], atol=0.2) and spreads['plain'][2:].min() > 2",
        "len(kinds['plain']) + 3 <= len(kinds['VAE'])",
    ],
    "research-cells": [
        "min(each.history['accuracy'][-1] for each in (unitary, ntm, act)) > 0.95",
        "abs(norms[-1] / norms[0] - 1) < 1e-3",
        "right[-1000:].mean() > 0.95",
    ],
}
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
DOWNLOADS = {"photos": MOBILENET, "3-transfer-learning": MOBILENET, "text": "sentence-transformers/all-MiniLM-L6-v2"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs code as a cell, and gives what it wrote to stderr. One kernel serves all, since starting one is slow."""
    from jupyter_client.manager import run_kernel

    home = tmp_path_factory.mktemp("jupyter")
    (spec := home / "kernels/python3").mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (spec / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Python", "language": "python"}))

    def run(code):
        messages = []
        reply = client.execute_interactive(code, allow_stdin=False, timeout=600, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", "\n".join([code, *reply["content"].get("traceback", ())])
        return "".join(each["content"]["text"] for each in messages if each["content"].get("name") == "stderr")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(home))
        patch.setenv("IPYTHONDIR", str(home / "ipython"))
        patch.setenv("PYTHONPATH", os.pathsep.join(str(ROOT / each) for each in ("workbench", "widgets")))
        with run_kernel(kernel_name="python3", startup_timeout=300) as client:
            patch.undo()
            yield run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_beside_its_data_alone_and_bears_out_its_text(path, tmp_path, run):
    shutil.copytree(ROOT / "notebooks/data", tmp_path / "notebooks/data")
    (folder := tmp_path / path.parent.relative_to(ROOT)).mkdir(exist_ok=True)
    if path.stem in DOWNLOADS:  # beforehand, since the hub's client may write to stderr
        run(f"import netkiln; netkiln.pretrained({DOWNLOADS[path.stem]!r});")
    run(f"import os; os.chdir({str(folder)!r})\n%reset -f")

    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert run("".join(cell["source"])) == ""
    for claim in CLAIMS[path.stem]:
        run(f"assert {claim}")
