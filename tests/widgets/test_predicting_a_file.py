"""The Predict tab."""

from pathlib import Path

import pytest

from netkiln.cli import main
from widgets.data_driver import columns, file_pane, predict, upload, view
from widgets.screen_driver import text, train, type_into, visible

NEW = "tag,paint,width\n=1+1,red,9\nb,gold,1\nc,tan,\n"


@pytest.fixture
def trained(show):
    rows = (f"{i % 10},{('red', 'tan')[i % 3 == 0]},{('narrow', 'wide')[i % 10 > 4]}\n" for i in range(100))
    Path("boxes.csv").write_text("width,paint,shape\n" + "".join(rows))
    Path("new.csv").write_text(NEW)
    bench, screen = show(data="boxes.csv")
    train(screen, 40)
    return bench, screen


def test_the_written_file_is_the_one_that_the_command_line_writes(trained):
    bench, screen = trained
    pane = file_pane(screen)
    upload(pane.box.upload, "new.csv", NEW.encode())
    pane.probabilities.value, pane.keep.value = True, ["tag"]
    assert list(columns(pane)) == ["tag", "shape", "probability_narrow", "probability_wide"]
    assert columns(pane)["shape"]["cells"][:2] == ["wide", "narrow"]
    pane.writer.save.click()
    assert text(pane.writer.result) == "Wrote 3 rows to new-predictions.csv."
    bench.model.save("boxes.h5")
    main(["predict", "boxes.h5", "new.csv", "-o", "twin.csv", "--probabilities", "--keep", "tag"])
    assert Path("new-predictions.csv").read_text() == Path("twin.csv").read_text()


def test_warnings_are_shown_once_each_and_go_with_their_file(trained):
    pane = predict(trained[1], "new.csv")
    unseen, gaps = text(pane.warnings).splitlines()
    assert "'gold'" in unseen
    assert "'width' (1)" in gaps
    assert not visible(predict(trained[1], "boxes.csv").warnings)


def test_it_asks_before_it_replaces_a_file(trained):
    writer = predict(trained[1], "new.csv").writer
    writer.path.value = "new.csv"
    writer.save.click()
    assert (text(writer.asking), Path("new.csv").read_text()) == ("new.csv already exists.", NEW)
    writer.replace.click()
    assert Path("new.csv").read_text().startswith("shape\nwide\nnarrow\n")


def test_a_missing_column_is_named_and_leaves_no_earlier_predictions_to_write(trained):
    _, screen = trained
    predict(screen, "new.csv")
    Path("bad.csv").write_text("width,tag\n1,a\n")
    pane = predict(screen, "bad.csv")
    assert "needs the column 'paint'" in text(screen.notices.error)
    assert pane.writer.save.disabled
    assert columns(pane) == {}


def test_predictions_do_not_outlive_their_weights(trained):
    _, screen = trained
    pane = predict(screen, "new.csv")
    train(screen, 1)
    assert "have changed since" in text(pane.status)
    type_into(screen.stack.cards[0].form, "units", "3")
    assert "Train the network first" in text(pane.status)
    assert columns(pane) == {}


def test_a_saved_model_predicts_without_any_training_data(trained, show):
    trained[0].model.save("boxes.h5")
    _, screen = show(model="boxes.h5")
    assert columns(predict(screen, "new.csv"))["shape"]["cells"][:2] == ["wide", "narrow"]


def test_closing_frees_the_widgets_of_every_tab(show):
    from ipywidgets.widgets.widget import _instances

    before = set(_instances)
    bench, screen = show()
    view(screen, "Predict")
    view(screen, "Data details")
    bench.close()
    assert set(_instances) == before
