"""What works in Keras, but not here, is answered with what does."""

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
    ],
)
def test_an_option_that_is_not_here_gets_advice(call, advice):
    with pytest.raises(nk.NetkilnError, match=advice):
        call(regressor())


def test_an_attribute_that_is_not_here_gets_advice():
    with pytest.raises(AttributeError, match=r"model\.inherit"):
        regressor().load_weights("m.h5")
    with pytest.raises(AttributeError, match=r'history\["loss"\]'):
        regressor().fit(X, NUMBERS, progress=False).history.keys()


def test_a_type_error_in_the_users_own_code_stays_what_it_is():
    class Faulty(nk.Callback):
        def on_epoch_end(self, epoch, logs):
            len(epoch)

    with pytest.raises(TypeError, match="has no len"):
        regressor().fit(X, NUMBERS, callbacks=[Faulty()], progress=False)
