import html
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import netkiln as nk
from evaluation.judged import table, trained
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.data_driver import file_pane
from widgets.screen_driver import text, train, type_into, visible, wait_for_redraw, wait_for_status, wait_until

# ruff: noqa: F811 (the fixtures are imported)


def section(screen, title):
    screen.views.tabs["Results"].click()
    (pane := screen.views.panes["Results"]).tabs[title].click()
    return pane.sections.get(title)


def shown(screen, title, words):
    found = section(screen, title)
    wait_until(lambda: words in html.unescape(found.sheet.value))
    wait_for_redraw(screen)
    return found


def test_the_report_is_that_of_the_api_and_is_written_as_a_page(plain):
    bench, screen = plain(data=nk.data.table(table(), target="y"))
    assert section(screen, "Report") is None
    assert "Train the network" in text(screen.views.panes["Results"].obstacle)
    train(screen, 2)
    assert "y_low_80" in bench.model.predict(bench.data.test, intervals=0.8)  # without a look at Results
    found = shown(screen, "Report", "Residuals")
    assert found.sheet.value == bench.model.report(bench.data)._repr_html_()
    assert not visible(screen.views.panes["Results"].tabs["Threshold"])
    found.writer.save.click()
    assert found.sheet.value in Path(found.writer.path.value).read_text("utf-8")

    table(5).to_csv("new.csv", index=False)
    (predict := file_pane(screen)).interval.value = 0.9
    predict.box.path.value = "new.csv"
    predict.box.open.click()
    predict.writer.save.click()
    assert Path("new-predictions.csv").read_text("utf-8-sig").startswith("y,y_low_90,y_high_90")


def test_a_report_that_ends_after_its_weights_have_changed_is_never_shown(plain, monkeypatch):
    from netkiln_widgets.panes.results.sections import report

    began, go, make = threading.Event(), threading.Event(), report.ModelReport

    def slow(*given):
        made = make(*given)
        if not began.is_set():
            made.title = "out of date"
            began.set()
            go.wait(60)
        return made

    work, submit = [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *given: work.append(submit(*given)) or work[-1])
    monkeypatch.setattr(report, "ModelReport", slow)
    bench, screen = plain(data=nk.data.table(table(), target="y"))
    train(screen, 1)
    found, seen = section(screen, "Report"), []
    found.sheet.observe(lambda change: seen.append(change["new"]), "value")
    assert began.wait(60)
    (first,) = [each for each in work if each.running()]
    bench.model.set_weights([each / 2 for each in bench.model.get_weights()])
    screen.notebook.run_cell()
    go.set()
    first.result()
    assert shown(screen, "Report", "Residuals").sheet.value == bench.model.report(bench.data)._repr_html_()
    assert not any("out of date" in each for each in seen)


@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_a_threshold_is_tried_then_used_saved_scripted_and_undone(plain):
    data = nk.data.table(table(classes=2), target="y", positive="ill")
    trained(data).save("old.nk.h5")
    bench, screen = plain(data=data, model="old.nk.h5")
    found, model = shown(screen, "Threshold", "In use"), bench.model
    found.slider.value = 0.07
    assert "Trying" in found.sheet.value
    assert model.decision_threshold is None
    found.box.value = "high"
    assert "a probability such as" in text(screen.notices.error)
    found.use.click()
    assert model.decision_threshold == 0.07
    wait_for_status(screen, f"Test accuracy {model.evaluate(data)['accuracy']:.1%}")
    shown(screen, "Report", "answers 'ill' from a probability of 0.07")
    assert "\nmodel.decision_threshold = 0.07\n" in bench.code()
    screen.save.save.click()
    assert nk.load(screen.save.path.value).decision_threshold == 0.07

    model.decision_threshold = 0.6
    screen.notebook.run_cell()
    assert "The threshold has changed" in text(screen.save.result)
    assert "will not give the same weights" not in bench.code()
    for earlier in (0.07, None):
        screen.stack.template.undo.click()
        assert model.decision_threshold == earlier


def test_auc_and_a_metric_of_ones_own_are_offered_watched_and_scripted(plain):
    @nk.register(metric="lower")
    def brier(actual, predicted):
        return ((predicted[:, 1] - actual) ** 2).mean()

    bench, screen = plain(data=nk.data.table(table(classes=2), target="y", positive="ill"))
    screen.settings.metrics["brier"].value = True
    type_into(screen.settings.stopping_form, "watch", "auc")
    screen.settings.metrics["auc"].value = True
    train(screen, 2)
    scores = bench.model.evaluate(bench.data)
    assert f"AUC {scores['auc']:.3g}, Brier {scores['brier']:.3g}" in text(screen.status.words)
    assert len(bench.model.history["val_auc"]) == len(bench.model.history["val_brier"]) == 2
    assert "It needs your own brier" in bench.code()
    shown(screen, "Report", "Brier")
