"""`netkiln devices --check`."""

from unittest import mock

import pytest

from netkiln import device_check
from netkiln.cli import main
from netkiln.device_check import SPECIMENS
from netkiln.devices import choose
from netkiln.devices.gpu import writer
from netkiln.devices.gpu.cores import CORES
from netkiln.devices.gpu.render import render


@pytest.fixture
def only(monkeypatch):
    monkeypatch.setattr(device_check, "SECONDS", 1e-9)
    return lambda *names: monkeypatch.setattr(device_check, "SPECIMENS", {name: SPECIMENS[name] for name in names})


def test_the_models_launch_every_kind_of_kernel_and_the_largest_tile():
    class TracedError(Exception):
        pass

    def stop_at_training(program):
        if program.updates:
            raise TracedError(program)
        return compile(program)

    kinds, texts, compile = set(), "", choose("numpy").compile
    for specimen in SPECIMENS.values():
        with mock.patch.object(choose("numpy"), "compile", stop_at_training), pytest.raises(TracedError) as traced:
            specimen.trained(specimen.model("numpy"))
        rendered = render(traced.value.args[0])
        launches = rendered.launches(rendered.sizes({"rows": specimen.batch, "source_rows": 1}))
        kinds |= {call.name.rpartition("_")[0] for call, _, _ in launches}
        texts += "".join(rendered.kernels)
    assert kinds == {"map", "sequence", "total", "merge", "blocks", "scatter", *CORES}
    assert "float sums[8 * 8]" in texts


@pytest.mark.slow
def test_a_sound_device_passes_and_is_timed(opencl, only, capsys):
    only("dense", "dense, float64")
    assert main(["devices", "--check", opencl]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[2] == f"opencl: {choose(opencl).description}"
    for line, name in zip(lines[4:], ("dense", "dense, float64"), strict=True):
        error, milliseconds, verdict = line.removeprefix(name).split()
        assert (0 < float(error) < 1e-3, float(milliseconds.replace(",", "")) > 0, verdict) == (True, True, "ok")


@pytest.mark.slow
def test_a_kernel_that_loses_a_term_fails_the_check(opencl, only, capsys, monkeypatch):
    only("dense")
    text = writer.source_file
    monkeypatch.setattr(writer, "source_file", lambda name: text(name).replace("k < k_end", "k < k_end - 1"))
    assert main(["devices", "--check", opencl]) == 1
    report, error = capsys.readouterr()
    assert "FAILED: it differs from numpy" in report
    assert "1 of the checks failed" in error


def test_a_wrong_name_is_refused(capsys):
    assert main(["devices", "--check", "gpu"]) == 1
    assert "Use 'cuda'" in capsys.readouterr().err
