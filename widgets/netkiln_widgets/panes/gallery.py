"""Example jobs. Each is a sample with a template, and opens ready to train."""

import base64
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import NamedTuple

from netkiln.recipes.templates import FIRST_SAMPLE, TEMPLATES
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import Words, button, column, row
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.kinds import AUTOENCODE, SampleSource
from netkiln_widgets.state.experiment import Experiment, Setup

PICTURES = Path(__file__).with_name("gallery_pictures")  # docs/site/pictures.py makes them, of each job's result


class ExampleJob(NamedTuple):
    title: str
    sample: str
    template: str
    about: str
    guide: str  # what to press, and after that first sentence what to look for


JOBS = (
    ExampleJob(
        "Classify a table",
        "penguins",
        "Table",
        "Tell three species of penguin apart by their measurements.",
        "Press Train. Results then shows which columns matter, and Predict has a form for a penguin of your own.",
    ),
    ExampleJob(
        "Forecast",
        "co2",
        "Forecast",
        "Carry on the rise and the seasons of the CO₂ in the air.",
        "Press Train. Under Forecast, 200 steps then show the years to come.",
    ),
    ExampleJob(
        "Classify photos",
        "flowers",
        "Image",
        "Learn five kinds of flower from a few small photos.",
        "Press Train. A network that starts from nothing gets over half of them right. Predictions shows the misses.",
    ),
    ExampleJob(
        "Write text",
        "alice",
        "Text",
        "Learn to spell from Alice in Wonderland, a character at a time.",
        "Press Train. Under Predict, it then goes on from a few words of yours.",
    ),
    ExampleJob(
        "Learn online",
        "mackey-glass",
        "Online",
        "Learn a chaotic series as it passes, and keep up when its rule changes.",
        "Press Online. The series changes its rule half way: watch the error rise there, and fall again.",
    ),
    ExampleJob(
        "First steps",
        FIRST_SAMPLE,
        "Spirals",
        "Watch every unit of a tiny network untangle two spirals.",
        "Press Train to see the network learn. Then drop a file of your own here, or open one of the Examples.",
    ),
    ExampleJob(
        "Attention",
        "adding",
        "Transformer",
        "A transformer learns to look at the two marked steps of thirty.",
        "Press Train. Under Inside, Attention comes to show bright columns at the two steps that must be added.",
    ),
    ExampleJob(
        "U-Net",
        "shapes",
        "U-Net",
        "Give each pixel its class: ground, disc or square.",
        "Press Train. It soon finds the shapes. Telling discs from squares takes longer, and a wider view.",
    ),
    ExampleJob(
        "VAE",
        "digits",
        "VAE",
        "Squeeze each digit into two numbers, and draw new ones from those.",
        "Press Train. The copies sharpen, and Predict then draws new digits from random codes.",
    ),
    ExampleJob(
        "GAN",
        "digits",
        "GAN",
        "A generator learns to draw digits by fooling a critic.",
        "Press Train. Noise turns into digits. The losses do not fall, since each network foils the other.",
    ),
)


class GalleryPane(Pane):
    def __init__(self, experiment: Experiment, bar: DataPane, show_network: Callable[[], None]) -> None:
        super().__init__(experiment)
        self._bar, self._show_network = bar, show_network
        self.buttons = {job.title: button(job.title, job.about, self.handler(self._open, job)) for job in JOBS}
        cards = [column([_picture(job), self.buttons[job.title], Words(job.about, "quiet")], "job") for job in JOBS]
        lead = Words("Each example opens ready to train, and needs no internet. Undo brings back what you have now.")
        self.widget = column([lead, row(cards, "jobs")], "examples")

    def refresh(self) -> None:
        """It is always the same."""

    def _open(self, job: ExampleJob) -> None:
        template = next(each for each in TEMPLATES if each.name == job.template)
        with self._bar.working(f"Preparing {job.sample}"):
            self.experiment.use_source(SampleSource(job.sample, autoencode=template.task == AUTOENCODE), template)
        self._show_network()


class GuidePane(Pane):
    """What to look for in a job. Before it has run, that stands in the place of the loss."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = self.words = Words("", "guide")

    def refresh(self) -> None:
        setup = self.experiment.setup
        has_run = self.experiment.busy or setup.trained or setup.shown_online
        self.words.show(guide_of(setup).partition(". ")[2] if has_run and setup.loaded.sample != FIRST_SAMPLE else "")


def guide_of(setup: Setup) -> str:
    shown = setup.loaded.sample, setup.design.template and not setup.design.edited and setup.design.template.name
    otherwise = "Press Online to see the network learn as the rows pass." * (shown[1] == "Online")
    return next((job.guide for job in JOBS if (job.sample, job.template) == shown), otherwise)


def _picture(job: ExampleJob) -> lazy_widgets.HTML:
    content = base64.b64encode((PICTURES / f"{job.template.lower()}.webp").read_bytes()).decode()
    return lazy_widgets.HTML(value=f'<img alt="{escape(job.title)}" src="data:image/webp;base64,{content}">')
