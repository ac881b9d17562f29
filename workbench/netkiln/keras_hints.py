"""Says what to use in place of an option, an attribute or a file name that another library has."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from netkiln.errors import CallError, nearest, unknown, warn

_OPTIONS = {
    "verbose": "Only fit shows anything, and progress=False keeps it quiet.",
    "initial_epoch": "A model goes on from its last epoch by itself: `epochs` is how many more.",
    "steps_per_epoch": "An epoch is always one pass over the rows.",
    "training": "Layers train in fit, and not in predict or evaluate. A frozen BatchNorm always acts as in predict.",
    "mask": "A mask follows its values by itself, from nk.Masking() or nk.Embedding(..., mask_zero=True).",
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
# Others' names, the option that does their job here, and how. A line counts only for a call that has that option.
_COUNTERPARTS = [
    ("random_state random_seed", "seed", "Use seed=."),
    ("test_size train_size val_size validation_split", "split", "Give all three shares, as in split=(0.7, 0.1, 0.2)."),
    ("y label label_column target_column", "target", "Name the column to predict with target=."),
    (
        "drop exclude ignore usecols columns features",
        "inputs",
        "List the columns to use with inputs=, or pass a DataFrame without the others.",
    ),
    ("date date_column time_column timestamp index_col", "time", "Name the column of times with time=."),
    ("freq frequency", "horizon", "The step is found from the times. For a longer one, resample the table first."),
    ("groupby group_by by unique_id", "id", "Name the column that tells the series apart with id=."),
    ("lookback look_back lags seq_len sequence_length timesteps", "window", "Use window=."),
    ("steps periods h", "horizon", "Say how many steps to look ahead with horizon=."),
    ("horizon periods h", "steps", "Say how many steps to forecast with steps=."),
    ("image_size img_size target_size resize", "size", "Use size=."),
    ("augment augmentation horizontal_flip", "flip", "Choose from flip=, shift= and rotate=."),
    ("epochs max_iter time_limit", "effort", "It decides how long to train, and effort= scales that."),
    ("target labels", "every_step", "It loads a text to continue. For texts with labels, use nk.data.table."),
    ("target", "validation_split", 'Load the table first, as in data = nk.data.table(rows, target="price").'),
]
NO_PAST = "A model does not keep its series. Pass the values so far, as in model.forecast(data, steps=6)."
_ATTRIBUTES = {
    "compile": "Give the loss, the optimizer and the metrics to fit.",
    "add": "Give Sequential all its layers as a list.",
    "build": "Give Sequential an input_shape, or just fit it.",
    "load_weights": "nk.load(path) opens a saved model, and model.inherit(path) copies its weights into this one.",
    "save_weights": "model.save(path) saves the model, with its weights.",
    "train_on_batch": "Use fit with that batch, or model.stream() to learn step by step.",
    "get_layer": "Use model.layers, or model.layer_output(name, x) for what a layer puts out.",
    **dict.fromkeys(
        ("input", "inputs", "output", "outputs"),
        "To build on a model, call it on an nk.Input. model.layer_output(name, x) gives what a layer puts out.",
    ),
    "count_params": "model.summary() prints the number of weights.",
    "history": 'fit returns the scores themselves, as in history["loss"].',
    **dict.fromkeys(("predict_classes", "predict_on_batch"), "Use predict."),
    "predict_proba": "Use predict. For a table or files, add probabilities=True.",
    **dict.fromkeys(("weights", "trainable_weights", "state_dict"), "Use get_weights() or named_weights()."),
    **dict.fromkeys(("parameters", "named_parameters", "trainable_variables"), "Use get_weights() or named_weights()."),
    "load_state_dict": "Use set_weights(arrays) or inherit(source).",
    "forward": "Use predict.",
    "score": "Use evaluate.",
    "train": "Use fit.",
    "eval": "predict and evaluate always run with dropout off.",
    **dict.fromkeys(("cpu", "cuda"), 'Use model.to("cpu") or model.to("cuda").'),
}
_FREEZE = "To freeze a layer, set model.layers[i].trainable = False; for all, model.trainable = False."
_RATE = "Set model.optimizer.learning_rate, or give fit optimizer=nk.Adam(learning_rate=...)."
_OF_FIT = "epochs batch_size loss optimizer metrics callbacks shuffle class_weight sample_weight progress"
# What people assign to, in the belief that it is a setting.
_SETTINGS = {
    **dict.fromkeys(("trainable", "requires_grad", "frozen", "freeze"), _FREEZE),
    **dict.fromkeys(("learning_rate", "lr"), _RATE),
    **{name: f"Give it to fit, as in model.fit(data, {name}=...)." for name in _OF_FIT.split()},
    **dict.fromkeys(("validation_split", "validation_data"), "Give it to fit."),
    **dict.fromkeys(("criterion", "loss_fn"), 'Give fit the loss, as in loss="mse".'),
    **dict.fromkeys(("momentum", "weight_decay"), "Give it to an optimizer that has it, as in nk.SGD(momentum=0.9)."),
    **dict.fromkeys(("seed", "dtype", "input_shape", "layers"), "Give it to nk.Sequential, for a new model."),
    "random_state": "Give nk.Sequential a seed.",
    "decay": "Use weight_decay, or a schedule such as nk.InverseTimeDecay in place of the learning rate.",
    "betas": "Use beta_1 and beta_2.",
    "eps": "Use epsilon.",
    "verbose": _OPTIONS["verbose"],
    "training": _ATTRIBUTES["eval"],
    "dropout": "Dropout is a layer, nk.Dropout(rate).",
    "weights": "Use model.set_weights(arrays).",
    "device": 'Use model.to("cpu"), or another device.',
    "positive": "Give it to the loader, as in nk.data.table(..., positive=...).",
    "threshold": "For two classes, set decision_threshold. For another rule, use predict(x, probabilities=True).",
}
_FORMATS = {
    "ONNX": ".onnx",
    "Keras": ".keras",
    "PyTorch": ".pt .pth .ckpt",
    "TensorFlow": ".pb .tflite",
    "safetensors": ".safetensors",
    "pickle": ".pkl .pickle .joblib",
    "NumPy": ".npy .npz",
    "JSON": ".json",
    "Excel": ".xlsx .xls",
    "Parquet": ".parquet",
}


def no_option(owner: str, name: str, known: list[str]) -> CallError:
    if advice := _OPTIONS.get(name) or counterpart(name, known):
        return CallError(f"{owner} has no option {name!r}. {advice}")
    return CallError(unknown(f"option of {owner}", name, known))


def counterpart(name: str, known: list[str]) -> str:
    """How one of the `known` options does what `name` does elsewhere, if any does."""
    return next((advice for names, own, advice in _COUNTERPARTS if name in names.split() and own in known), "")


def not_a_dataset(owner: str, given: object) -> CallError:
    return CallError(
        f"{owner} takes data from nk.data, but got {type(given).__name__}. Load it first, as in "
        'nk.data.table(rows, target="price"), or with nk.data.series, nk.data.images or nk.data.arrays(x, y).'
    )


def no_attribute(owner: str, name: str, known: Iterable[str] = ()) -> AttributeError:
    advice = _ATTRIBUTES.get(name) or _SETTINGS.get(name, "")
    if not advice and not name.startswith("_") and (near := nearest(name, known, cutoff=0.8)):
        advice = f"Did you mean {near}?"
    return AttributeError(f"{owner} has no attribute {name!r}. {advice}".strip())


def check_assignment(thing: object, name: str, settings: Iterable[str]) -> None:
    """For a `__setattr__`: warns if `name` looks like a setting, but is none of the `settings` that `thing` reads.

    The value is stored all the same, since a program may keep notes of its own on any object.
    """
    owner, settings = type(thing).__name__, list(settings)
    if name.startswith("_") or name in settings:
        return
    if isinstance(found := getattr(type(thing), name, None), property) and found.fset is None:
        raise AttributeError(f"The {name} of {owner} cannot be set. {_SETTINGS.get(name, '')}".strip())
    caller = sys._getframe(1)
    while caller.f_back and caller.f_code.co_name == "__setattr__":
        caller = caller.f_back
    if found is not None or caller.f_locals.get("self") is thing:
        return  # a class of the user's own reads it
    near = nearest(name, settings, cutoff=0.85)
    if advice := f"Did you mean {near}?" if near else _SETTINGS.get(name) or _SETTINGS.get(_slip_for(name)):
        warn(f"Setting {name} on {owner} has no effect: netkiln never reads it. {advice}")


def _slip_for(name: str) -> str:
    return nearest(name, ("trainable", "learning_rate", "batch_size"), cutoff=0.85) or ""


def check_suffix(path: Any, written: str, advice: str) -> None:
    """Warns if the name of a file promises another format than the one that is `written`."""
    suffix = os.path.splitext(path)[1].lower()
    for promised, suffixes in _FORMATS.items():
        if suffix in suffixes.split() and promised != written:
            warn(f"The name ends in {suffix}, but the file is {written}, and cannot be read as {promised}. {advice}")
