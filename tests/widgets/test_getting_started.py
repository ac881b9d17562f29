"""The examples, the first view, and the sentence of each setting."""

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from netkiln.layers import LAYERS
from netkiln.layers.initializers import INITIALIZERS
from netkiln.layers.regularizers import REGULARIZERS
from netkiln.options import options_of
from netkiln.training import OPTIMIZERS
from netkiln.training.schedules import SCHEDULES
from widgets.data_driver import open_path, view
from widgets.plot_driver import sent
from widgets.screen_driver import field, text, train, wait_until

ipw = pytest.importorskip("ipywidgets")


def is_sentence(words):
    return len((words or "").split()) >= 4 and words[0].isupper()


def settings_in(widget):
    kinds = (ipw.Text, ipw.Dropdown, ipw.Checkbox, ipw.SelectMultiple, ipw.FloatSlider, ipw.FloatLogSlider)
    yield from [widget] * isinstance(widget, kinds)
    for each in getattr(widget, "children", ()):
        yield from settings_in(each)


def test_no_option_lacks_its_sentence():
    registries = (LAYERS, OPTIMIZERS, SCHEDULES, INITIALIZERS, REGULARIZERS)
    classes = [each[name] for each in registries for name in each if not each.is_own(name)]
    offered = [cls for cls in classes if getattr(cls, "family", True)]
    assert len(offered) > 60
    assert [(cls.__name__, x.name) for cls in offered for x in options_of(cls) if not is_sentence(x.help)] == []


def test_no_setting_on_any_tab_lacks_its_sentence(plain):
    _, screen = plain()
    found = {*settings_in(screen.widget)}
    for sample in ("two-spirals", "sunspots"):
        screen.data.source.value = sample
        for tab in screen.views.tabs.values():
            tab.click()
            found |= {*settings_in(screen.widget)}
    assert len(found) > 80
    assert sorted({(x.description, x.tooltip) for x in found if not is_sentence(x.tooltip)}) == []


def test_the_empty_plot_asks_for_a_fix_while_train_cannot_be_pressed(plain):
    _, screen = plain()
    field(screen.stack.cards[-1].form, "units").value = "5"
    assert screen.plots.panel.placeholder == "Fix the network before training."


def test_the_online_template_points_to_its_own_button_on_any_series(plain):
    _, screen = plain()
    screen.data.source.value = "sunspots"
    screen.stack.template.picker.value = "Online"
    assert screen.plots.panel.placeholder.startswith("Press Online")


def test_every_example_opens_ready_with_its_data_in_view_and_undo_leads_back(plain):
    bench, screen = plain()
    seen, guides, first = set(), set(), bench.model.fingerprint
    for title, button in view(screen, "Examples").buttons.items():
        button.click()
        assert (title, text(screen.notices.error), text(screen.status.words)) == (title, "", "Ready to train.")
        guides.add(screen.plots.panel.placeholder)
        assert any(mark in screen.glance.widget.value for mark in ("<circle", "<polyline", "<img", "<td", "Alice was"))
        seen.add(bench.model.fingerprint)
    assert len(seen) == len(guides) == 10

    screen.data.source.value = "penguins"  # after the GAN, whose step must not stay
    assert (bench.model.input_shape, text(screen.status.words)) == ((11,), "Ready to train.")
    for _ in range(11):
        screen.stack.template.undo.click()
    assert bench.model.fingerprint == first


def test_a_model_that_is_opened_does_not_get_the_samples_epochs_but_keeps_typed_ones(plain):
    nk.Sequential([nk.Dense(1)], input_shape=(3,)).save("other.nk.h5")
    _, screen = plain()
    epochs = field(screen.settings.run_form, "epochs")
    assert epochs.value == "3000"
    open_path(screen, "other.nk.h5")
    assert epochs.value == "50"
    epochs.value = "7"
    open_path(screen, "other.nk.h5")
    assert epochs.value == "7"


def test_the_summary_gives_the_window_that_the_model_reads(plain):
    values = {"v": np.sin(np.arange(120) / 3)}
    model = nk.Sequential([nk.Flatten(), nk.Dense(1)], device="numpy")
    model.fit(own := nk.data.series(values, target="v", window=20), epochs=1, progress=False)
    _, screen = plain(data=nk.data.series(values, target="v", window=5), model=model)
    assert text(screen.data.summary).startswith(f"{len(own.train)} windows of 20 steps")


@pytest.fixture
def dock():
    docked = pytest.importorskip("netkiln_widgets.plots.docked")
    docked.follow(None)
    yield docked.panel()
    docked.panel().close()


def plotted(panel, steps, name):
    wait_until(lambda: f" {steps:,} steps" in panel.status and not panel.blocked and not panel.subject.live)
    wait_until(lambda: name in panel.frame and sent(panel, "target", "step")[-1:].tolist() == [steps])
    return sent(panel, name, "value")


def test_a_stream_of_arrays_shows_in_the_docked_plots_and_learns_as_it_would_without(dock):
    x = np.sin(np.arange(61, dtype="float32") / 3)[:, None]

    def predictions():
        stream = nk.Sequential([nk.SimpleRNN(3), nk.Dense(1)], input_shape=(None, 1), seed=0, device="numpy").stream()
        made = [*stream.run(x[:50], x[1:51])]
        for step in range(50, 60):
            made.append(stream.step(x[step]))
            stream.learn(x[step + 1])
        return np.ravel(made)

    made = predictions()
    assert plotted(dock, 60, "prediction") == pytest.approx(made)
    assert plotted(dock, 60, "score")[-1] == pytest.approx(np.sqrt(np.mean((made - x[1:, 0])[50:] ** 2)))
    assert plotted(dock, 60, "baseline_score")[-1] == pytest.approx(np.sqrt(np.mean(np.diff(x[50:, 0]) ** 2)))
    dock.close()
    assert predictions().tolist() == made.tolist()


def test_a_stream_of_dated_rows_has_each_forecast_docked_beside_what_came(dock):
    rows = pd.DataFrame({"t": np.arange(60), "v": 100 + 9 * np.sin(np.arange(60) / 3)})
    model = nk.Sequential([nk.Flatten(), nk.Dense(2)], seed=0, device="numpy")
    model.fit(nk.data.series(rows, target="v", window=4, horizon=2), epochs=0, progress=False)
    stream = model.stream()
    made = pd.concat([stream.observe(rows[:30]), stream.observe(rows)])
    assert plotted(dock, len(made) - 2, "prediction") == pytest.approx(made["v+2"][:-2].to_numpy())
    assert plotted(dock, len(made) - 2, "target") == pytest.approx(rows["v"][-(len(made) - 2) :].to_numpy())


@pytest.mark.slow
def test_the_curves_of_a_u_net_go_on_in_a_second_run(plain):
    bench, screen = plain()
    view(screen, "Examples").buttons["U-Net"].click()
    train(screen, 1)
    train(screen, 1)
    assert np.isfinite(bench.model.history["f1"]).tolist() == [True, True]
