"""How far the run is, and how good the result."""

import ipywidgets as ipw

from netkiln.training.progress import duration
from netkiln_widgets.elements import Words, column, counted, styled
from netkiln_widgets.experiment import Experiment, Setup
from netkiln_widgets.panes.pane import Pane


class StatusPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.bar = styled(ipw.FloatProgress(max=1), "progress")
        self.words = Words("", "status")
        self.widget = column([self.bar, self.words])

    def refresh(self) -> None:
        setup = self.experiment.setup
        progress = setup.training.run.progress if setup.training else None
        self.bar.value = progress.epoch / progress.epochs if progress else 0
        self.words.show(_status(setup))


def _status(setup: Setup) -> str:
    done = counted(len(setup.model.history.get("loss", [])) if setup.model else 0, "epoch")
    if (training := setup.training) is None:
        return setup.obstacle or (f"Ready to train on after {done}." if setup.trained else "Ready to train.")
    ended, state, progress = not training.active, training.run.state, training.run.progress
    place = f"epoch {int(progress.epoch):,} of {progress.epochs:,}"
    if state == "preparing":
        return "Preparing the network for the device…"
    if state == "paused":
        return f"Paused at {place}."
    if ended:
        return f"{state.capitalize()} after {done}. {_scores(training.scores)}"
    if state != "running":
        return "Scoring the test part…"
    parts = [f"Training: {place}"]
    if progress.samples_per_second:
        parts += [f"loss {progress.loss:#.3g}", f"{progress.samples_per_second:,.0f} rows a second"]
        parts += [f"{duration(progress.seconds_left)} left"]
    return " · ".join(parts)


def _scores(scores: dict[str, float]) -> str:
    if "accuracy" in scores:
        baseline = f"always guessing the commonest class gets {scores['baseline_accuracy']:.1%}"
        return f"Test accuracy {scores['accuracy']:.1%}; {baseline}."
    if "rmse" in scores:
        return f"Test RMSE {scores['rmse']:,.4g}; always guessing the mean gets {scores['baseline_rmse']:,.4g}."
    return ""
