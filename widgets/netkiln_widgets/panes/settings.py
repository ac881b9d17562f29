"""How to train. All but the everyday settings are folded away."""

from functools import partial
from typing import Any

from netkiln.data.report import short
from netkiln.options import Declared, Option, options_of
from netkiln.registry import saved_name
from netkiln.training import LOSSES, OPTIMIZERS
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import (
    Words,
    button,
    column,
    is_visible,
    on_change,
    row,
    set_children,
    set_choices,
    set_class,
    set_visible,
    styled,
)
from netkiln_widgets.controls.forms import Choices, D, Form, edited, label_of, starting_values
from netkiln_widgets.panes.device import DevicePane
from netkiln_widgets.panes.learner import LearnerPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.kinds import ReadySource
from netkiln_widgets.state.design import Design
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.run_options import CONFUSION, LEARNING, RunOptions, metric_label, metrics_for

EVERYDAY = ("batch_size", "epochs", "patience")
_POSITIVE = "The class that you are looking for. Precision, recall and F1 are of this one"


class SettingsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.devices = DevicePane(experiment)
        self.device = self.devices.picker
        self.optimizer = styled(
            lazy_widgets.Dropdown(description="Optimizer", tooltip="The rule that updates weights"), "field"
        )
        on_change(self.optimizer, self.handler(self._choose_optimizer))
        self._basic, self._advanced = row([]), row([], "grow")
        self._make_optimizer_form()
        self.rate = lazy_widgets.FloatLogSlider(min=-5, max=0, step=0.25, readout=False, continuous_update=False)
        self.rate.description, self.rate.tooltip = "Learning rate slider", "The learning rate, also during a run"
        on_change(self.rate, lambda rate: self.handler(self._edit_optimizer)("learning_rate", float(f"{rate:.2g}")))
        self.run_form = self._form(*EVERYDAY)
        self.learner = LearnerPane(experiment, self.handler(self._edit_run_options))
        self.schedule_form = self._form("schedule")
        self.loss_form = self._form("loss")
        self.balance_form = self._form("balance_classes")
        self.stopping_form = self._form("watch", "stop_at", "checkpoint_file", "best_only")
        self.start_form = self._form("seed", "dtype")
        self.auto_form = self._form("effort", "pretrained")
        self.metrics: dict[str, lazy_widgets.Checkbox] = {}
        self._metrics = row([], "form")
        self.positive = styled(lazy_widgets.Dropdown(description="Positive class", tooltip=_POSITIVE), "field")
        on_change(self.positive, self.handler(self._choose_positive))

        self.more = button("", "More training settings", self.handler(self._fold), "icon", icon="sliders")
        sections = {
            "Scores": [self.loss_form.basic, self.balance_form.basic, self.positive, self._metrics],
            "Stopping": [self.stopping_form.basic],
            "Updates": [self.schedule_form.basic, self._advanced],
            "Weights": [self.start_form.basic],
            "Auto": [self.auto_form.basic],
        }
        rows = [row([Words(title, "heading"), row(parts, "form")], "section") for title, parts in sections.items()]
        # No run option is declared as advanced, but each form's empty row has to be closed with the screen.
        self.folded = column([*rows, *(form.advanced for form in self._run_forms)], "folded")
        set_visible(self.folded, False)
        self.in_force = Words("", "quiet", "in-force")
        self.in_code = Words("", "quiet", "in-force")
        self.refusal = Words("", "error")
        first = [self.optimizer, self._basic, styled(self.rate, "rate"), self.more, self.run_form.basic]
        first.append(self.devices.widget)
        below = [self.devices.speeds.widget, self.devices.report, self.learner.widget, self.folded]
        self.widget = column(
            [row(first, "form", "everyday"), *below, self.in_force, self.in_code, self.refusal], "settings"
        )

    def refresh(self) -> None:
        experiment, busy = self.experiment, self.experiment.busy
        if self.optimizer_form.cls is not type(experiment.optimizer):
            self._make_optimizer_form()
        chosen = OPTIMIZERS.spelling(saved_name(type(experiment.optimizer)))
        set_choices(self.optimizer, [(name, name) for name in OPTIMIZERS], chosen)
        self.optimizer.disabled = busy
        # Fields out of sight are left alone: a message for each would hold up a run's first plot.
        unfolded = is_visible(self.folded)
        unseen = [each.name for each in options_of(type(experiment.optimizer)) if each.advanced and not unfolded]
        self.optimizer_form.show(
            experiment.optimizer, disabled=busy, live=["learning_rate"] * (not experiment.auto) + unseen
        )
        self.rate.disabled = bool(experiment.auto)
        self.rate.value = min(max(experiment.optimizer.learning_rate, 1e-5), 1.0)

        design, options = experiment.setup.design, experiment.setup.options
        data = None if design.step else experiment.setup.data
        suited = metrics_for(data)
        for part in (self.optimizer, self._basic, self.rate, self.schedule_form.basic, self._advanced):
            set_visible(part, "optimizer" not in design.in_code)
        set_visible(self.loss_form.basic, not (design.step or design.several_ports))
        self.in_code.show(_set_in_code(design))
        offer: dict[str, Choices] = {
            "loss": [("auto", None), *((name, name) for name in LOSSES)],
            "watch": [("Loss", None), *((metric_label(name), name) for name in suited if name != CONFUSION)],
        }
        for form in self._run_forms:
            form.show(options, disabled=busy and (unfolded or form is self.run_form), offer=offer)
        set_visible(self.balance_form.basic, data and data.task == "classes")
        self.metrics = {name: self.metrics.get(name) or self._metric_box(name) for name in suited[1:]}
        set_children(self._metrics, list(self.metrics.values()))
        for name, box in self.metrics.items():
            box.value, box.disabled = name in options.metrics, busy and unfolded
        self._show_positive(busy and unfolded)

        set_class(self.more, "pressed", unfolded)
        self.in_force.show("" if unfolded else self._folded_changes(options))
        self.learner.refresh()
        self.devices.refresh()

    @property
    def _run_forms(self) -> tuple[Form, ...]:
        folded = self.schedule_form, self.loss_form, self.balance_form, self.stopping_form, self.start_form
        return self.run_form, *folded, self.auto_form

    def _form(self, *names: str) -> Form:
        # A schedule starts from the optimizer's own rate.
        others = {each.name for each in options_of(RunOptions)}.difference(names) | {"initial_learning_rate"}
        return Form(RunOptions, self.handler(self._edit_run_options), omit=others)

    def _make_optimizer_form(self) -> None:
        form = self.optimizer_form = Form(type(self.experiment.optimizer), self.handler(self._edit_optimizer))
        form.fold_or_unfold()
        set_children(self._basic, [form.basic])
        set_children(self._advanced, [form.advanced])

    def _metric_box(self, name: str) -> lazy_widgets.Checkbox:
        tooltip = "Show it for the test part when a run ends" if name == CONFUSION else "Measure and plot it too"
        box = lazy_widgets.Checkbox(description=metric_label(name), tooltip=tooltip, indent=False)
        on_change(box, partial(self.handler(self._choose_metric), name))
        return styled(box, "flag")

    def _folded_changes(self, options: RunOptions) -> str:
        """Names what acts on the next run from out of sight."""
        optimizer = self.experiment.optimizer
        hidden: list[tuple[Declared, Option]] = [
            (options, each) for each in options_of(RunOptions) if each.name not in EVERYDAY + LEARNING
        ]
        hidden += [(optimizer, each) for each in options_of(type(optimizer)) if each.advanced]
        changed = [_setting(each, x) for owner, each in hidden if (x := getattr(owner, each.name)) != each.default]
        if (positive := self.experiment.setup.positive) is not None:
            changed.append(f"positive class {short(positive)}")
        return f"Also set: {', '.join(changed)}." if changed else ""

    def _show_positive(self, locked: bool) -> None:
        setup = self.experiment.setup
        classes = setup.data.preprocessing.classes if setup.data else []
        set_visible(self.positive, len(classes) == 2)
        if len(classes) != 2:
            return
        index = classes.index(setup.positive) if setup.positive in classes else None
        unchosen = [(f"auto: {classes[1]}", None)] * (index is None)
        set_choices(self.positive, [*((str(label), i) for i, label in enumerate(classes)), *unchosen], index)
        in_code = isinstance(setup.source, ReadySource)
        self.positive.disabled = locked or in_code
        self.positive.tooltip = _POSITIVE + ". This data was made in code: give its loader positive=" * in_code

    def _choose_positive(self, index: int) -> None:
        if data := self.experiment.setup.data:
            self.experiment.use_positive(data.preprocessing.classes[index])

    def _fold(self) -> None:
        set_visible(self.folded, not is_visible(self.folded))

    def _choose_optimizer(self, name: str) -> None:
        cls = OPTIMIZERS[name]
        self.experiment.set_optimizer(cls(**starting_values(cls)))

    def _choose_metric(self, name: str, wanted: bool) -> None:
        others = [each for each in self.experiment.run_options.metrics if each != name]
        self._edit_run_options("metrics", others + [name] * wanted)

    def _edit_optimizer(self, name: str, value: Any) -> None:
        self.experiment.set_optimizer(self._edited(self.experiment.optimizer, name, value))

    def _edit_run_options(self, name: str, value: Any) -> None:
        self.experiment.set_run_options(self._edited(self.experiment.setup.options, name, value))

    def _edited(self, options: D, name: str, value: Any) -> D:
        """A refusal stays until the next edit, since the click that left the field may well have been on Train."""
        options, refusal = edited(options, name, value)
        self.refusal.show(refusal.removeprefix("RunOptions, option ").replace(f"{name}:", f"{label_of(name)}:", 1))
        return options


def _set_in_code(design: Design) -> str:
    """What the model brings of the options of `fit` that have no field here."""
    words = {
        "step": "its own training step",
        "optimizer": "optimizers",
        "loss": "losses",
        "loss_weights": "loss weights",
    }
    parts = []
    for name in (each for each in words if each in design.in_code):
        value = design.in_code[name]
        listed = (
            ", ".join(f"{each} for {key}" for key, each in value.items() if each) if name != "step" else repr(value)
        )
        parts.append(f"{words[name]} ({listed})")
    origin = "From the template" if design.template else "Set in Python"
    return f"{origin}: {'; '.join(parts)}." if parts else ""


def _setting(option: Option, value: Any) -> str:
    plain = isinstance(value, int | float) and not isinstance(value, bool)
    return label_of(option.name).lower() + f" {value}" * plain
