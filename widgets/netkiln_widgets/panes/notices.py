"""What went wrong, what the run warns of, and the offer to undo."""

from netkiln_widgets.elements import Words, button, column, row, set_visible
from netkiln_widgets.experiment import Experiment, explain
from netkiln_widgets.panes.pane import Pane

SET_ASIDE = "This change starts from new weights. The trained network is kept until you press Train."


class NoticesPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.error = Words("", "error")
        self.warnings = Words("", "notice")
        self.undo = button("Undo", "Go back to the trained network and its data", self.handler(experiment.undo))
        self.offer = row([Words(SET_ASIDE), self.undo], "notice", "spread")
        self.widget = column([self.error, self.warnings, self.offer], "notices")

    def refresh(self) -> None:
        training, online = self.experiment.setup.training, self.experiment.setup.online
        latest = online or training
        self.error.show(self.experiment.error or (explain(latest.error) if latest and latest.error else ""))
        self.warnings.show(online.warning if online else "\n".join(training.run.warnings) if training else "")
        set_visible(self.offer, self.experiment.set_aside)
