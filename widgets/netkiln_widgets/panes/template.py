"""The choice of a template, and Undo and Redo."""

from netkiln.data.autoencoding_dataset import can_be_autoencoded
from netkiln.recipes.templates import TEMPLATES, Template
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import button, on_change, row, set_choices, styled
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.kinds import AUTOENCODE, SampleSource, Source, TextSource
from netkiln_widgets.sources.opening import as_table
from netkiln_widgets.state.experiment import Experiment, Setup


class TemplatePane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        about = "".join(f"\n{each.name}: {each.about}" for each in TEMPLATES)
        self.picker = lazy_widgets.Dropdown(
            description="Template", tooltip=f"Layers and settings that fit the data{about}"
        )
        self.undo = button("", "Undo (Ctrl+Z)", self.handler(experiment.undo), "icon", "undo", "repeats", icon="undo")
        self.redo = button(
            "", "Redo (Ctrl+Shift+Z)", self.handler(experiment.redo), "icon", "redo", "repeats", icon="repeat"
        )
        on_change(self.picker, self.handler(self._choose))
        self.widget = row([styled(self.picker, "field", "inline"), self.undo, self.redo], "toolbar")

    def refresh(self) -> None:
        experiment, setup = self.experiment, self.experiment.setup
        own = setup.design.edited or setup.design.template is None
        here = [each for each in TEMPLATES if _takes_present_data(each, setup)]
        offered = [each for each in TEMPLATES if each.sample] + [each for each in here if not each.sample]
        choices = [(each.name + f" (on the sample {each.sample})" * (each not in here), each.name) for each in offered]
        chosen = None if own or setup.design.template not in offered else setup.design.template.name
        whose = "chosen by Auto" if setup.design.layers and own and not setup.design.edited else "your own layers"
        set_choices(self.picker, [*choices, *[(whose, None)] * (chosen is None)], chosen)
        self.undo.disabled = experiment.busy or not experiment.history.past
        self.redo.disabled = experiment.busy or not experiment.history.future

    def _choose(self, name: str) -> None:
        setup, template = self.experiment.setup, next(each for each in TEMPLATES if each.name == name)
        if setup.source is None or setup.loaded.plain is None or not _takes_present_data(template, setup):
            source: Source = SampleSource(template.sample or "", autoencode=template.task == AUTOENCODE)
        elif template.fits(setup.loaded.plain, setup.loaded.sample):
            source = setup.source.replace(autoencode=False)
            if isinstance(source, TextSource) and template.every_step:
                source = source.replace(text=source.text.replace(every_step=True))
        elif template.task == AUTOENCODE:
            source = setup.source.replace(autoencode=True)
        else:
            source = as_table(setup.source, setup.loaded.plain).with_task(template.task or "")
        self.experiment.use_source(source, template)


def _takes_present_data(template: Template, setup: Setup) -> bool:
    """As it is, or with another task. No sample is a series in disguise."""
    if setup.source is None or (data := setup.loaded.plain) is None:
        return False
    if template.task == AUTOENCODE and not can_be_autoencoded(data.preprocessing):
        return template.fits(data, setup.loaded.sample)
    convertible = template.task in setup.source.tasks(data) and (not setup.loaded.sample or template.task == AUTOENCODE)
    return convertible or template.fits(data, setup.loaded.sample)
