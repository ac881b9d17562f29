"""Says what to use in place of an option or an attribute that another library has."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from netkiln.errors import OptionError, unknown

P = ParamSpec("P")
T = TypeVar("T")

_OPTIONS = {
    "verbose": "Only fit shows anything, and progress=False keeps it quiet.",
    "initial_epoch": "A model goes on from its last epoch by itself: `epochs` is how many more.",
    "steps_per_epoch": "An epoch is always one pass over the rows.",
    "return_dict": "It always returns a dict.",
    "compile": "A model's loss and optimizer always come with it.",
    "custom_objects": "Put @nk.register above your own layer, activation or loss, and run that before loading.",
    "mode": "It knows whether a score should rise or fall.",
    "save_weights_only": "model.save(path, include_optimizer=False) writes the smaller file.",
    "by_name": "Weights are always matched by name.",
    "skip_mismatch": "Weights whose shapes differ are always skipped, and reported.",
    **dict.fromkeys(("learning_rate", "lr"), "Give it to the optimizer, as in optimizer=nk.Adam(learning_rate=0.01)."),
    **dict.fromkeys(("validation_steps", "validation_freq"), "All the validation rows are scored after each epoch."),
    **dict.fromkeys(("workers", "use_multiprocessing"), "nk.set_threads sets how many threads do the work."),
}
_ATTRIBUTES = {
    "compile": "Give the loss, the optimizer and the metrics to fit.",
    "add": "Give Sequential all its layers as a list.",
    "build": "Give Sequential an input_shape, or just fit it.",
    "load_weights": "nk.load(path) opens a saved model, and model.inherit(path) copies its weights into this one.",
    "save_weights": "model.save(path) saves the model, with its weights.",
    "train_on_batch": "Use fit with that batch, or model.stream() to learn step by step.",
    "get_layer": "Use model.layers, or model.layer_output(name, x) for what a layer puts out.",
    "count_params": "model.summary() prints the number of weights.",
    "history": 'fit returns the scores themselves, as in history["loss"].',
    **dict.fromkeys(("predict_proba", "predict_classes", "predict_on_batch"), "Use predict."),
    **dict.fromkeys(("weights", "trainable_weights", "state_dict"), "Use get_weights() or named_weights()."),
}


def no_option(owner: str, name: str, known: list[str]) -> OptionError:
    if name in _OPTIONS:
        return OptionError(f"{owner} has no option {name!r}. {_OPTIONS[name]}")
    return OptionError(unknown(f"option of {owner}", name, known))


def no_attribute(owner: str, name: str) -> AttributeError:
    return AttributeError(f"{owner} has no attribute {name!r}. {_ATTRIBUTES.get(name, '')}".strip())


def advising(function: Callable[P, T]) -> Callable[P, T]:
    """Turns a call that does not fit the signature into an error that says what would."""

    @functools.wraps(function)
    def advised(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # it arose inside the function
                raise
            owner = type(args[0]).__name__ if function.__name__ == "__init__" else function.__name__
            signature = inspect.signature(function)
            known = [name for name in signature.parameters if name != "self"]
            for name in kwargs:
                if name not in known:
                    raise no_option(owner, name, known) from None
            shown = [
                each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name in known
            ]
            raise OptionError(f"These arguments do not fit {owner}{inspect.Signature(shown)}: {error}.") from None

    return advised
