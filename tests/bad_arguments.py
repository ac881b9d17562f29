"""Gives every public callable one bad argument at a time, and lists the errors that are not netkiln's own.

`python tests/bad_arguments.py` tries every case; `python tests/bad_arguments.py 500 7` draws 500 with the seed 7.
"""

import contextlib
import copy
import dataclasses
import functools
import inspect
import io
import os
import random
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import soundfile
from PIL import Image

import netkiln as nk
from generative import vae
from netkiln.data.reading.options import Reading
from netkiln.options import REQUIRED, Declared, options_of
from pretrained.checkpoints import small_checkpoint

X = np.random.default_rng(0).normal(size=(24, 2))
STEPS = np.stack([X, X, X], axis=1)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "id": np.arange(24) // 2, "t": ["p", "p", "q", "q"] * 6})
HUGE = "10**30"
BAD = [
    *("None", "True", "0", "-1", "2.5", "float('nan')", "float('inf')", "1j", HUGE),
    *("''", "'nonsense'", "'a\\0b'", "b'a'", "Path('absent/x')", "Path('.')"),
    *("[]", "[None]", "[-1, 2]", "['a', 1]", "[[1], [2, 3]]", "[[]]", "[{}]", "(1, 2, 3)", "(None, None)"),
    *("{}", "{'a': None}", "{1: 2}", "{1, 2}", "iter([1])", "range(2)", "object()", "len", "int"),
    *("np.array(2)", "np.zeros(0)", "np.arange(3)", "np.ones((2, 2))", "np.array(['a', 'b'])", "np.array([None])"),
    *("pd.DataFrame()", "pd.Series([1, 2])", "pd.NA", "FRAME", "nk.Dense(1)", "nk.Dense", "nk.Adam()"),
]
# No mistakes: the first two never end, and the others are functions, whose own errors pass.
FINE = {("epochs", HUGE), ("length", HUGE), ("listener", "len"), ("listener", "int"), ("listener", "nk.Dense")}
CHANGING = {"fit", "start", "inherit", "set_weights", "stream", "to"}  # these get a model of their own
# These are the user's to write, or have nothing to do with netkiln's checks.
NOT_CALLED = ("Callback.", "Cell.", "Context.", "Layer.build", "Layer.forward", "Layer.weight", "Optimizer.change")
NOT_CALLED += ("TrainingStep.losses",)
# scikit-learn's checks ask for its own errors here, and for a constructor that takes anything.
NOT_CALLED += ("Classifier.", "Regressor.", "netkiln.Classifier", "netkiln.Regressor")
ELSEWHERE = ("Tensor.", "netkiln.ops.", "netkiln.tensor(", "netkiln.gemm(")


class World:
    """A good call of everything, in the working folder."""

    def __init__(self):
        Path("book.txt").write_text("abc " * 20)
        FRAME.to_csv("rows.csv", index=False)
        small_checkpoint("resnet", Path("base"))
        for i in range(8):
            Path("photos", "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), i).save(f"photos/{'ab'[i % 2]}/{i}.png")
            soundfile.write(f"photos/{'ab'[i % 2]}/{i}.wav", np.full(80, i / 10), 8000)
        self.table = nk.data.table(FRAME, target="t")
        self.series = nk.data.series(FRAME[["a"]], target="a", window=2)
        self._models = {
            "plain": self._fitted([nk.Dense(1)], X, X[:, 0]),
            "table": self._fitted([nk.Dense(2, activation="softmax")], self.table),
            "recurrent": self._fitted([nk.SimpleRNN(2), nk.Dense(1)], STEPS, X[:, 0]),
            "attending": nk.Sequential([nk.MultiHeadAttention(1, 1)], input_shape=STEPS.shape[1:], device="numpy"),
            "series": self._fitted([nk.Flatten(), nk.Dense(1)], self.series),
            "text": self._fitted([nk.Embedding(4, 2), nk.Flatten(), nk.Dense(4)], nk.data.text("book.txt", window=2)),
        }
        self.ends = (
            [a := nk.Input((2,), name="a"), b := nk.Input((2,))],
            [a + b, nk.SimpleRNN(1)(nk.RepeatVector(2)(a))],
        )
        self._models["graph"] = nk.Model(*self.ends, device="numpy", seed=0)
        self._models["vae"] = vae("numpy")[0]
        self._models["plain"].save("model.h5")
        self._models["recurrent"].stream().save("stream.h5")

    @staticmethod
    def _fitted(layers, *rows):
        model = nk.Sequential(layers, device="numpy", seed=0)
        model.fit(*rows, progress=False)
        return model

    def model(self, kind):
        return copy.deepcopy(self._models[kind])

    def owner(self, kind, member, variant):
        if kind in ("Model", "Sequential"):
            return self.model(variant) if member in CHANGING else self._models[variant]
        if kind == "Stream":
            stream = self.model(variant).stream()
            if variant == "recurrent":
                stream.step(X[0])
            return stream
        if kind == "Runs":
            runs = nk.Runs(tempfile.mkdtemp(dir="."))
            runs.keep(self._models["table"], self.table, name="first")
            return runs
        return {
            "Run": lambda: self.model("plain").start(X, X[:, 0]),
            "Backtest": lambda: self._models["series"].backtest(self.series),
            "CrossValidation": lambda: nk.cross_validate(self._models["table"], self.table, progress=False),
            "Diagram": lambda: self._models["plain"].diagram(),
            "Explanation": lambda: self._models["table"].explain(self.table),
            "Reasons": lambda: self._models["table"].explain(FRAME[:1]),
            "ModelReport": lambda: self._models["table"].report(self.table),
            "Recipe": lambda: nk.template(self.table).replace(epochs=1),
            "Sweep": lambda: nk.sweep(self._models["table"], self.table, progress=False),
            "Workbench": lambda: self.bench,
            "Layer": lambda: nk.Dense(1),
            "Base": lambda: nk.pretrained("base"),
            "Optimizer": nk.Adam,
            "TrainingStep": nk.TrainingStep,
        }[kind]()

    @functools.cached_property
    def bench(self):
        return nk.Workbench()

    @functools.cached_property
    def good(self):
        """For each callable, the arguments that it needs; by the kind of its model, if that matters."""
        rows, steps, table = {"x": X, "y": X[:, 0]}, {"x": STEPS, "y": X[:, 0]}, self.table
        scoring = {"plain": rows, "table": {"x": table}}
        training = {"plain": rows, "table": {"x": FRAME, "y": FRAME["t"]}, "recurrent": steps}
        by_model = {
            **dict.fromkeys(("evaluate", "gradients", "hints"), scoring),
            "fit": training,
            "start": {"plain": rows},
            "backtest": {"series": {"data": self.series}},
            "check": {"table": {"data": table}},
            "diagram": {"plain": rows},
            "explain": {**scoring, "recurrent": {"x": STEPS[:1]}},
            "export": {"plain": {"path": "out.onnx"}},
            "forecast": {"series": {"x": FRAME}},
            "generate": {"text": {"prompt": "ab", "length": 2}},
            "gradient_by_lag": {"recurrent": steps},
            "inherit": {"plain": {"source": "model.h5"}},
            "layer_output": {"plain": {"layer": 0, "x": X}},
            "layer_states": {"recurrent": {"layer": 0, "x": STEPS}},
            "attention_maps": {"attending": {"layer": 0, "x": STEPS}},
            "quantiles": {"plain": {"x": X}},
            "report": {"table": {"data": table}},
            "predict": {"plain": {"x": X}, "table": {"x": FRAME}, "series": {"x": FRAME}, "text": {"x": ["ab"]}},
            "sample": {"vae": {}},
            "save": {"plain": {"path": "out.h5"}},
            "set_weights": {"plain": {"arrays": self._models["plain"].get_weights()}},
            "stream": {"recurrent": {}},
            "to": {"plain": {"device": "numpy"}},
        }
        plain = {
            "Diagram.save": {"path": "out.svg"},
            "Explanation.save": {"path": "out.html"},
            "Reasons.save": {"path": "out.html"},
            "ModelReport.save": {"path": "out.html"},
            "Runs.delete": {},
            "Runs.history": {"name": "first"},
            "Runs.keep": {"model": self._models["table"], "data": table},
            "Runs.load": {"name": "first", "device": "numpy"},
            "Runs.rename": {"name": "first", "new_name": "second"},
            "Workbench.save_setup": {"path": "out.nk.json"},
            "netkiln.ACT": {"cell": nk.GRU(2)},
            "netkiln.AtStep": {"step": 1},
            "netkiln.Bidirectional": {"layer": nk.GRU(2)},
            "netkiln.Concat": {"branches": [[nk.Dense(1)], [nk.Dense(1)]]},
            "netkiln.Input": {"shape": (2,)},
            "netkiln.Model": {"inputs": self.ends[0], "outputs": self.ends[1], "device": "numpy"},
            "netkiln.Masking": {"layers": [nk.GRU(1)]},
            "netkiln.ModelCheckpoint": {"filepath": "out.h5"},
            "netkiln.RNN": {"cell": nk.GRU(2)},
            "netkiln.Range": {"low": 1, "high": 2},
            "netkiln.Residual": {"layers": [nk.Dense(2)]},
            "netkiln.Sequential": {"layers": [nk.Dense(1)], "input_shape": (2,), "device": "numpy"},
            "netkiln.StopAt": {"monitor": "loss", "target": 0},
            "netkiln.auto": {"data": table, "effort": 0.001, "device": "numpy", "progress": False},
            "netkiln.cross_validate": {"model": self._models["table"], "data": table, "progress": False},
            "netkiln.data.arrays": rows,
            "netkiln.data.autoencoding": {"data": table},
            "netkiln.data.first_lines": {"source": "rows.csv"},
            "netkiln.data.images": {"path": "photos"},
            "netkiln.data.read_table": {"source": "rows.csv"},
            "netkiln.data.sample": {"name": "two-spirals"},
            "netkiln.data.sounds": {"path": "photos"},
            "netkiln.data.sequences": {"source": FRAME, "id": "id", "target": "t"},
            "netkiln.data.series": {"source": FRAME, "target": "a", "window": 2},
            "netkiln.data.table": {"source": FRAME, "target": "t"},
            "netkiln.data.text": {"path": "book.txt", "window": 2},
            "netkiln.load": {"path": "model.h5", "device": "numpy"},
            "netkiln.load_stream": {"path": "stream.h5", "device": "numpy"},
            "netkiln.plot": {"a": X},
            "netkiln.pretrained": {"name": "base"},
            "Base.predict": {"x": "photos"},
            "netkiln.register": {"thing": None},
            "netkiln.set_threads": {"count": 1},
            "netkiln.sweep": {"model": self._models["table"], "data": table, "progress": False},
            "netkiln.template": {"data": table},
        }
        streams = {"step": {"x": X[0]}, "learn": {"y": 1}, "run": {"xs": X, "ys": X[:, 0]}, "reset": {}}
        pairs = {"x": [X, X], "y": [X, X[:, 0]]}
        of_graph = {name: next(iter(each.values())) for name, each in by_model.items()}
        of_graph |= dict.fromkeys(("evaluate", "gradients", "hints", "fit", "start", "gradient_by_lag"), pairs)
        of_graph |= {name: of_graph[name] | {"x": [X, X]} for name in ("layer_output", "layer_states", "predict")}
        return (
            {f"Sequential.{name}": each for name, each in by_model.items()}
            | {f"Model.{name}": {"graph": each} for name, each in of_graph.items()}
            | {name: {"": each} for name, each in plain.items()}
            | {f"Stream.{name}": {"recurrent": each} for name, each in streams.items()}
            | {"Stream.observe": {"series": {"rows": FRAME}}, "Stream.save": {"recurrent": {"path": "out.h5"}}}
        )

    def callable(self, name, variant):
        kind, *rest = name.split(".")
        return functools.reduce(getattr, rest, nk if kind == "netkiln" else self.owner(kind, rest[0], variant))


def _needed(thing):
    """Small sizes for a generated task, and the suggested values for a layer or the like."""
    if inspect.isclass(thing) and issubclass(thing, Declared):
        return {each.name: each.suggested or 1 for each in options_of(thing) if each.default is REQUIRED}
    small = {"rows": 2, "steps": 40, "delay": 3} if ".tasks" in thing.__module__ else {}
    return {name: size for name, size in small.items() if name in inspect.signature(thing).parameters}


def cases(world):
    """Each is a callable's name, its kind of model, a parameter, and a bad value as text."""
    good = world.good
    for line in Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines():
        name, _, rest = line.partition("(")
        if not rest or line.startswith(NOT_CALLED + ELSEWHERE):
            continue
        parameters = list(inspect.signature(eval(f"lambda {rest[:-1]}: 0")).parameters.values())
        names = [f"*{each.name}" if each.kind == each.VAR_POSITIONAL else each.name for each in parameters]
        if name == "netkiln.data.read_table":
            names += [each.name for each in dataclasses.fields(Reading)]
        elif name == "netkiln.sweep":
            names += ["epochs", "optimizer", "metrics", "callbacks", "class_weight", "validation_split"]
        for variant in good.get(name, [""]) if names else ():
            yield from ((name, variant, "nonsense", "1"), (name, variant, "*more", "1"))
            for parameter in names:
                yield from ((name, variant, parameter, bad) for bad in BAD if (parameter, bad) not in FINE)


def raw_error(world, name, variant, parameter, bad):
    """The error of that call, unless there is none or it is a NetkilnError."""
    thing, value = world.callable(name, variant), eval(bad)
    good = world.good[name][variant] if name in world.good else _needed(thing)
    positional = {"*more": [value] * 9, "*names": [value]}.get(parameter)
    try:
        made = thing(*positional) if positional else thing(**good | {parameter: value})
        if name.endswith(".start"):
            made.resume()
            made.wait()
            if made.error:
                raise made.error
        elif isinstance(made, nk.Callback):
            world.model("plain").fit(X, X[:, 0], validation_split=0.5, callbacks=[made], progress=False)
        elif name == "netkiln.Workbench":
            made.close()
    except nk.NetkilnError:
        return None
    except Exception as error:
        return error
    return None


def raw_errors(count=None, seed=0, leave_out=()):
    """How many cases were tried, and those that ended in a raw error. It works in the working folder."""
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch("netkiln.experiments.workload.Workload._see_through"),  # the checks come before any trial
    ):
        world = World()
        chosen = [each for each in cases(world) if not each[0].startswith(leave_out)]
        chosen = random.Random(seed).sample(chosen, count) if count else chosen
        return len(chosen), {each: error for each in chosen if (error := raw_error(world, *each))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["JUPYTER_DATA_DIR"] = folder
        tried, found = raw_errors(*map(int, sys.argv[1:]))
    for (name, variant, parameter, bad), error in found.items():
        print(f"{name}[{variant}]({parameter}={bad}): {error!r:.120}")
    print(f"{len(found):,} of {tried:,} bad arguments gave a raw error.")
    sys.exit(bool(found))
