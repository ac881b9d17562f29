"""`nk.Classifier` and `nk.Regressor`: netkiln's models as scikit-learn estimators."""

import copy
import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from netkiln.data import Dataset, table
from netkiln.data.dataset import Task
from netkiln.data.encoding.labels import Labels
from netkiln.data.reading.reader import as_frame
from netkiln.data.report import Report, quoted
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.errors import DataError, OptionError, ShapeError, warn
from netkiln.inference.predictions import as_probabilities, outputs_for
from netkiln.layers import Layer
from netkiln.layers.base import checked_layers
from netkiln.layers.core import Dense
from netkiln.model.model import Model
from netkiln.recipes.front import new_trainer
from netkiln.recipes.kinds import procedure_for
from netkiln.recipes.recipe import Recipe
from netkiln.recipes.starters import output_layer, until_no_gain
from netkiln.recipes.trainer import Trainer
from netkiln.running.arrays import finite
from netkiln.training.fit_options import FIT
from netkiln.training.optimizers import Adam

_SPLIT = (0.85, 0.15, 0)
_WITH_LAYERS = ("epochs", "batch_size", "learning_rate")


class _WeightingTrainer(Trainer):
    """Whichever rows a recipe takes, in whichever part, each has its weight."""

    weights: NDArray[Any]  # by the rows' labels

    def _train(self, model: Model, recipe: Recipe, options: dict[str, Any]) -> None:
        parts = {name: getattr(recipe.data, name) for name in ("train", "validation")}
        parts = {name: dataclasses.replace(x, weights=self.weights[x.raw.index]) for name, x in parts.items()}
        super()._train(model, recipe.replace(data=dataclasses.replace(recipe.data, **parts)), options)


class _Estimator(BaseEstimator):
    model_: Model

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        effort: float = 1,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        pretrained: bool = True,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.layers = layers
        self.effort = effort
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.pretrained = pretrained
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A frame with the columns' names in training, whose rows are numbered from 0."""
        if hasattr(X, "columns") or _holds_text(X):
            frame = as_frame(X if hasattr(X, "columns") else np.asarray(X, object)).infer_objects()
            validate_data(self, X if hasattr(X, "columns") else frame, reset=reset, skip_check_array=True)
            if 0 in frame.shape:
                raise ShapeError(f"X needs at least one row and one column, but has the shape {frame.shape}.")
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"))
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(frame.shape[1])])
        return frame.set_axis([*names], axis=1).reset_index(drop=True)

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, NDArray[Any], NDArray[Any] | None]:
        """Checks all that `fit` is given. Weights come back with a mean of 1 where they are not 0."""
        if hasattr(self, "model_"):  # a fit that fails must not leave the old model with the new columns
            del self.model_
        for name in (each for each in _WITH_LAYERS if self.layers is None and getattr(self, each) is not None):
            raise OptionError(f"{name} is for layers of your own. Pass layers=, or leave {name} out and set effort.")
        frame = self._table(X, reset=True)
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        check_consistent_length(frame, y)
        if len(frame) < 2:
            raise DataError("X has 1 sample, but a network needs at least 2 to learn from.")
        if sample_weight is None:
            return frame, y, None
        weights = finite(check_array(sample_weight, ensure_2d=False, input_name="sample_weight"), "float64", "weights")
        if weights.shape != (len(frame),):
            raise ShapeError(f"sample_weight needs the shape ({len(frame)},), a number a row, not {weights.shape}.")
        if weights.min() < 0 or not weights.any():
            raise DataError("sample_weight cannot be negative, and needs at least one weight that is not zero.")
        return frame, y, weights / weights[weights > 0].mean()

    def _learn(self, frame: pd.DataFrame, targets: dict[str, Any], task: Task, weights: NDArray[Any] | None) -> None:
        seed = self.random_state
        seed = int(seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31 - 1))
        trainer = new_trainer(
            seed=seed, effort=self.effort, pretrained=self.pretrained, device=self.device, progress=False
        )
        while any(name in frame for name in targets):
            targets = {f"{name}_": values for name, values in targets.items()}
        rows = pd.concat([frame, pd.DataFrame(targets)], axis=1)
        if weights is not None:
            rows, options, trainer = rows[weights > 0], vars(trainer), _WeightingTrainer()
            vars(trainer).update(options, weights=weights)
        # A column of numbers is taken as it is, whatever its name, as by any other estimator.
        kinds = {name: "number" for name in frame if frame[name].dtype.kind in "iuf"}
        inputs = [name for name in frame if rows[name].notna().any()] if len(kinds) == frame.shape[1] else None
        data = table(rows, target=[*targets], inputs=inputs or None, task=task, split=_SPLIT, seed=seed, kinds=kinds)
        model = trainer.follow(procedure_for(data) if self.layers is None else self._with_layers, data)
        assert isinstance(model.preprocessing, TablePreprocessing)
        unused = [x for x in data.columns if x.role == "left out" and x.name not in model.preprocessing.columns]
        for reason in dict.fromkeys(x.reason for x in unused if data.frame[x.name].nunique() > 1):
            warn(f"{quoted(x.name for x in unused if x.reason == reason)} is not used, as {reason}.")
        self.model_ = model

    def _with_layers(self, data: Dataset, trainer: Trainer) -> Model:
        layers, last = copy.deepcopy(checked_layers(self.layers)), output_layer(data)
        plan: dict[str, Any] = {
            name: max(round(value * trainer.effort), 1) for name, value in until_no_gain(data).items()
        }
        given = {name: FIT[name].check(x, "fit") for name in _WITH_LAYERS[:2] if (x := getattr(self, name)) is not None}
        optimizer = Adam(learning_rate=0.003 if self.learning_rate is None else self.learning_rate)
        layers += [] if layers and _is_output(layers[-1], data) else [last]
        return trainer.fit(Recipe(name="Own layers", data=data, layers=layers, optimizer=optimizer, **plan | given))

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        """As `predict` would, but a gap is no cause for a warning here."""
        check_is_fitted(self)
        frame, own, report = self._table(X, reset=False), self.model_.preprocessing, Report()
        assert isinstance(own, TablePreprocessing)
        x = own.encode_columns(own.columns_of(frame, own.columns, report), report, expect_gaps=True)
        report.warn(advice=False)
        return outputs_for(self.model_._state, None, x, None).astype(np.float64)


def _holds_text(X: Any) -> bool:
    cells = np.asarray(X, object) if isinstance(X, list | tuple) else X
    is_table = isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "OU"
    return is_table and any(isinstance(each, str) for each in cells.flat)


def _is_output(layer: Layer, data: Dataset) -> bool:
    """Whether it is meant as the last layer. If it then does not suit the data, `fit` says so."""
    activation, units = getattr(layer, "activation", None), layer.units if isinstance(layer, Dense) else None
    if data.task == "classes":
        return activation == "softmax" or (activation == "sigmoid" and units in (1, None))
    return activation == "linear" and units == data.preprocessing.outputs


def _name_of(y: Any) -> str:
    return name.strip() if isinstance(name := getattr(y, "name", None), str) and name.strip() else "y"


class Classifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier that trains a netkiln model.

    It works in pipelines, searches, cross-validation and calibration, also with `n_jobs`, and it can be pickled. It
    takes arrays and DataFrames as they are: it scales the numbers, encodes categories, dates and text, and fills the
    gaps. Every column of numbers is used as numbers, so give codes the pandas type `category`. A warning names any
    column that is left out, such as one of identifiers. Sparse matrices are refused, so a pipeline should have no
    `OneHotEncoder`, or one with `sparse_output=False`.

    It passes scikit-learn's estimator checks, with and without `layers`, but for one that `SGDClassifier` is also
    excused from. A row with a weight of 2 does not give exactly the model that the same row twice does, because the
    copies fall into other batches.

    Args:
        layers: A list of layers of your own. An output layer is added unless they end in one. They are trained with
            Adam, which stops early when it brings no gain. By default `nk.auto` chooses the network.
        effort: Scales the amount of training, as for `nk.auto`. A low one, such as 0.25, makes a search quicker.
        epochs: Only with `layers`: the most passes over the rows. By default it follows from the number of rows.
        batch_size: Only with `layers`: how many rows each update learns from. By default 32.
        learning_rate: Only with `layers`: Adam's learning rate. By default 0.003.
        pretrained: Whether `nk.auto` may download a pretrained network for a column of free text.
        device: Where it trains: `"auto"`, or a name from `nk.devices()`, such as `"cpu"` or `"cuda"`.
        random_state: The same number on the same device gives the same model. None draws one.

    Attributes:
        model_: After `fit`, the trained netkiln model, which you can explain, save or export.
        classes_: After `fit`, the labels, in the order of the columns of `predict_proba`.

    Example:
        >>> rows = nk.data.sample("penguins").frame
        >>> X, y = rows.drop(columns="species"), rows["species"]
        >>> classifier = nk.Classifier([nk.Dense(8, activation="relu")], epochs=20, random_state=0)
        >>> classifier.fit(X, y).score(X, y) > 0.9
        True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new model to tell the classes apart.

        It sets 15% of the rows aside to see when to stop.

        Args:
            X: The rows, as a DataFrame or an array (rows, columns).
            y: Each row's label.
            sample_weight: How much each row counts, as an array (rows,). A row with a weight of 0 is left out.

        Returns:
            The estimator itself.

        Example:
            >>> X, y = np.arange(40.0)[:, None], ["low"] * 20 + ["high"] * 20
            >>> classifier = nk.Classifier([], learning_rate=0.1, epochs=30, random_state=0).fit(X, y)
            >>> classifier.classes_.tolist()
            ['high', 'low']
        """
        frame, labels, weights = self._begin(X, y, sample_weight)
        check_classification_targets(labels := column_or_1d(labels, warn=True))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights > 0])) < 2:
            raise DataError("The rows that count are all of one class, but a classifier needs at least two.")
        self._learn(frame, {_name_of(y): pd.Categorical.from_codes(codes, self.classes_)}, "classes", weights)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Gives the probability of each class for each row.

        Args:
            X: Rows with the columns that `fit` had, in the same order.

        Returns:
            An array (rows, classes), whose columns are in the order of `classes_`.

        Example:
            >>> X, y = np.arange(40.0)[:, None], ["low"] * 20 + ["high"] * 20
            >>> classifier = nk.Classifier([], learning_rate=0.1, epochs=30, random_state=0).fit(X, y)
            >>> classifier.predict_proba([[0.0]]).round().tolist()  # of "high" and of "low"
            [[0.0, 1.0]]
        """
        outputs, model, labels = self._outputs(X), self.model_, Labels.of(self.classes_)
        assert model.preprocessing
        found = np.zeros((len(outputs), len(self.classes_)))  # the model lacks a class whose rows all have no weight
        places = [labels.values.index(each) for each in model.preprocessing.classes]
        found[:, places] = as_probabilities(outputs, model._network.activation, model.loss)
        return found

    def predict(self, X: Any) -> NDArray[Any]:
        """Gives the likeliest class of each row.

        Args:
            X: Rows with the columns that `fit` had, in the same order.

        Returns:
            An array (rows,) of labels.

        Example:
            >>> X, y = np.arange(40.0)[:, None], ["low"] * 20 + ["high"] * 20
            >>> classifier = nk.Classifier([], learning_rate=0.1, epochs=30, random_state=0).fit(X, y)
            >>> classifier.predict([[2.0], [37.0]]).tolist()
            ['low', 'high']
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class Regressor(RegressorMixin, _Estimator):
    """A scikit-learn regressor that trains a netkiln model, for one target or several.

    It takes its rows as `nk.Classifier` does, works in the same tools, and passes the same checks.

    Args:
        layers: A list of layers of your own. An output layer is added unless they end in one. They are trained with
            Adam, which stops early when it brings no gain. By default `nk.auto` chooses the network.
        effort: Scales the amount of training, as for `nk.auto`. A low one, such as 0.25, makes a search quicker.
        epochs: Only with `layers`: the most passes over the rows. By default it follows from the number of rows.
        batch_size: Only with `layers`: how many rows each update learns from. By default 32.
        learning_rate: Only with `layers`: Adam's learning rate. By default 0.003.
        pretrained: Whether `nk.auto` may download a pretrained network for a column of free text.
        device: Where it trains: `"auto"`, or a name from `nk.devices()`, such as `"cpu"` or `"cuda"`.
        random_state: The same number on the same device gives the same model. None draws one.

    Attributes:
        model_: After `fit`, the trained netkiln model, which you can explain, save or export.

    Example:
        >>> X = np.linspace(0, 1, 200)[:, None]
        >>> regressor = nk.Regressor([nk.Dense(8, activation="tanh")], epochs=30, random_state=0)
        >>> regressor.fit(X, 3 * X[:, 0]).score(X, 3 * X[:, 0]) > 0.9
        True
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new model to predict the targets.

        It sets 15% of the rows aside to see when to stop.

        Args:
            X: The rows, as a DataFrame or an array (rows, columns).
            y: The numbers to predict, of the shape (rows,) or (rows, targets).
            sample_weight: How much each row counts, as an array (rows,). A row with a weight of 0 is left out.

        Returns:
            The estimator itself.

        Example:
            >>> X = np.linspace(0, 1, 100)[:, None]
            >>> regressor = nk.Regressor([], learning_rate=0.1, epochs=40, random_state=0)
            >>> regressor.fit(X, np.hstack([X, -X])).model_.output_shape
            (2,)
        """
        frame, values, weights = self._begin(X, y, sample_weight)
        columns = check_array(values.reshape(len(values), -1), dtype=np.float64, input_name="y").T
        names = [_name_of(y)] if values.ndim == 1 else [f"y{i}" for i in range(len(columns))]
        if values.ndim == 2 and len(own := {str(x).strip(): 0 for x in getattr(y, "columns", ())}) == len(names):
            names = [*own]
        self._learn(frame, dict(zip(names, columns, strict=True)), "numbers", weights)
        self._target_shape = values.shape[1:]
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predicts the targets of each row, in their own units.

        Args:
            X: Rows with the columns that `fit` had, in the same order.

        Returns:
            An array (rows,) or (rows, targets), as `y` was in `fit`.

        Example:
            >>> X = np.linspace(0, 1, 100)[:, None]
            >>> regressor = nk.Regressor([], learning_rate=0.1, epochs=40, random_state=0)
            >>> regressor.fit(X, 10 * X[:, 0]).predict([[0.2], [0.7]]).round().tolist()
            [2.0, 7.0]
        """
        outputs = self._outputs(X)
        assert self.model_.preprocessing
        return self.model_.preprocessing.decode_numbers(outputs).reshape(len(outputs), *self._target_shape)
