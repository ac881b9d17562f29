"""What works in Keras, but not here, is answered with what does."""

import warnings

import numpy as np
import pytest

import netkiln as nk
from training.small_problems import NUMBERS, X, regressor


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda model: model.fit(X, NUMBERS, verbose=0), "fit has no option 'verbose'.*progress=False"),
        (lambda model: model.start(X, NUMBERS, initial_epoch=3), "goes on from its last epoch"),
        (lambda model: model.fit(X, NUMBERS, epoch=3), "Did you mean 'epochs'"),
        (lambda model: model.fit(X, NUMBERS, 32), r"do not fit fit\(x, y=None, \*, epochs=1"),
        (lambda model: model.predict(X, verbose=0), "predict has no option 'verbose'"),
        (lambda model: model.evaluate(X, NUMBERS, return_dict=True), "always returns a dict"),
        (lambda model: model.save(None), "A path is needed"),
        (lambda model: nk.load("m.h5", custom_objects={}), "@nk.register"),
        (lambda model: nk.Sequential(), r"do not fit Sequential\(layers, \*"),
        (lambda model: nk.EarlyStopping(mode="min"), "EarlyStopping has no option 'mode'"),
        (lambda model: nk.ModelCheckpoint("m.h5", save_weights_only=True), "include_optimizer=False"),
        (lambda model: model.fit("homes.csv", target="price"), r"Load the table first, as in data = nk\.data\.table"),
        (lambda model: model.forecast("sales.csv", periods=3), "with steps="),
        (lambda model: nk.auto("homes.csv", target="price"), "auto takes data from nk.data, but got str. Load it"),
        (lambda model: nk.auto(X, NUMBERS), r"got ndarray.*nk\.data\.arrays"),
        (lambda model: nk.auto(nk.data.arrays(X, NUMBERS), epochs=3), "effort="),
        (lambda model: nk.data.table("homes.csv", taget="price"), "Did you mean 'target'"),
        (lambda model: nk.data.table("homes.csv", label="price"), "with target="),
        (lambda model: nk.data.table("homes.csv", sheet="a"), "missing 1 required keyword-only argument: 'target'"),
        (lambda model: nk.data.table("homes.csv", target="price", test_size=0.2), "split="),
        (lambda model: nk.data.series("sales.csv", target="sales", group="shop"), "use id="),
        (lambda model: model.forecast(steps=3), "Pass the values so far"),
        (lambda model: nk.auto(nk.data.arrays(X, NUMBERS), pretrained="resnet"), r"nk\.pretrained\(name\)"),
        (lambda model: nk.data.text("reviews.csv", target="liked"), r"use nk\.data\.table"),
        (lambda model: nk.data.images("pets", random_state=1), "seed="),
    ],
)
def test_an_option_that_is_not_here_gets_advice(call, advice):
    with pytest.raises(nk.NetkilnError, match=advice):
        call(regressor())


def test_an_attribute_that_is_not_here_gets_advice():
    with pytest.raises(AttributeError, match=r"model\.inherit"):
        regressor().load_weights("m.h5")
    with pytest.raises(AttributeError, match="Did you mean predict"):
        regressor().predcit(X)
    with pytest.raises(AttributeError, match=r'history\["loss"\]'):
        regressor().fit(X, NUMBERS, progress=False).history.keys()


def test_a_type_error_in_the_users_own_code_stays_what_it_is():
    class Faulty(nk.Callback):
        def on_epoch_end(self, epoch, logs):
            len(epoch)

    with pytest.raises(TypeError, match="has no len"):
        regressor().fit(X, NUMBERS, callbacks=[Faulty()], progress=False)


@pytest.mark.parametrize(
    ("line", "advice"),
    {
        "nk.layers.Dense": "Use nk.Dense.",
        "nk.layers.MaxPooling2D": "Use nk.MaxPool2D.",
        "nk.GlobalAveragePooling1D": "Use nk.GlobalAvgPool1D.",
        "nk.BatchNormalization": "Use nk.BatchNorm.",
        "nk.Conv2d": "Use nk.Conv2D.",
        "nk.Linear": "Use nk.Dense.",
        "nk.Softmax": 'Use nk.Activation("softmax").',
        "nk.Sequental": "Did you mean nk.Sequential?",
        "nk.optimizers": "nk.Adam",
        "nk.callbacks": "nk.EarlyStopping",
        "nk.load_model": "Use nk.load.",
        "nk.table": "Use nk.data.table.",
        "nk.zeros": "Use nk.ops.zeros.",
        "nk.data.read_csv": "Use nk.data.read_table.",
        "from netkiln.layers import Dense": "Use nk.Dense.",
        "from netkiln import MaxPooling1D": "Use nk.MaxPool1D.",
        "from netkiln import optimizers": "nk.Adam",
        "from netkiln.models import Sequential": "nk.Sequential",
        "import netkiln.nn as nn": "nk.Dense",
    }.items(),
)
def test_a_name_of_another_library_gets_ours(line, advice):
    with pytest.raises(ImportError if "import" in line else AttributeError) as caught:
        exec(line)
    assert advice in str(caught.value)


def test_every_name_that_is_advised_exists():
    from netkiln import keras_names

    for ours in keras_names._SAME:
        eval(f"nk.{ours}", {"nk": nk, "rate": 0.5})


@pytest.mark.parametrize(
    ("line", "advice"),
    {
        "model.frozen = True": r"model\.trainable = False",
        "model.learning_rate = 0.5": r"model\.optimizer\.learning_rate",
        "model.lr = 0.5": r"model\.optimizer\.learning_rate",
        "model.epochs = 5": "Give it to fit",
        "model.stop_trainig = True": "Did you mean stop_training",
        "model.optimizer.lr = 0.5": r"model\.optimizer\.learning_rate",
        "model.optimizer.momentum = 0.5": "an optimizer that has it",
        "model.optimizer.beta1 = 0.5": "Did you mean beta_1",
        "model.layers[0].requires_grad = False": "To freeze",
        "model.layers[0].trainble = False": "Did you mean trainable",
    }.items(),
)
def test_an_assignment_that_does_nothing_warns_at_its_line_and_keeps_the_value(line, advice):
    model = regressor()
    model.fit(X, NUMBERS, optimizer="adam", progress=False)
    with pytest.warns(nk.NetkilnWarning, match=f"has no effect.*{advice}") as caught:
        exec(compile(line, "mine.py", "exec"), {"model": model})
    assert [each.filename for each in caught] == ["mine.py"]
    assert eval(line.replace(" = ", " == "))


@pytest.mark.parametrize("name", ["loss", "optimizer", "batch_size", "device", "seed"])
def test_what_cannot_be_set_says_where_to_give_it(name):
    with pytest.raises(AttributeError, match=r"cannot be set\. (Give it to|Use model\.to)"):
        setattr(regressor(), name, 1)


def test_attributes_of_ones_own_pass_in_silence():
    class Mine(nk.Sequential):
        def note(self):
            self.epochs = 3

    model = Mine([nk.Dense(1)], input_shape=(2,), device="numpy")
    with warnings.catch_warnings(action="error"):
        model.author, model.name, model.note_to_self = "me", "first", 1
        model.note()
        model.layers[0].trainable = False
    assert (model.author, model.epochs) == ("me", 3)


@pytest.mark.parametrize("name", ["m.onnx", "m.keras", "m.PT"])
def test_a_name_that_promises_another_format_warns_and_still_loads(tmp_path, name):
    model = regressor()
    with pytest.warns(nk.NetkilnWarning, match="netkiln's own HDF5.*model.export") as caught:
        model.fit(X, NUMBERS, callbacks=[nk.ModelCheckpoint(tmp_path / name)], progress=False)
    assert caught[0].filename == __file__
    with pytest.warns(nk.NetkilnWarning, match="netkiln's own HDF5"):
        model.save(tmp_path / name)
    np.testing.assert_array_equal(nk.load(tmp_path / name, device=model.device).predict(X), model.predict(X))


def test_a_field_without_a_type_gets_advice():
    class Scaled(nk.Layer):
        factor = 2

    with pytest.raises(nk.NetkilnError, match="`factor: int = 2`"):
        Scaled(factor=3)
