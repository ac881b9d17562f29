"""`model.report` on the screen, and the threshold between two classes."""

from pathlib import Path

import netkiln as nk
from netkiln.data import Dataset
from netkiln.drawing.blocks import Prose
from netkiln.errors import OptionError, StateError
from netkiln.evaluation.class_sections import threshold_blocks
from netkiln.evaluation.findings import Findings
from netkiln.evaluation.held_out import has_threshold
from netkiln.evaluation.report import ModelReport
from netkiln.evaluation.thresholds import THRESHOLD
from netkiln.model.judging import findings_of
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import button, column, on_change, row, set_visible
from netkiln_widgets.controls.file_writer import FileWriter, Written
from netkiln_widgets.panes.results.section import ResultsSection, Sheet
from netkiln_widgets.panes.save import file_stem
from netkiln_widgets.panes.status import MAY_HAVE_SEEN
from netkiln_widgets.state import changes
from netkiln_widgets.state.analyses import Analyses, Computed
from netkiln_widgets.state.experiment import Experiment, Setup


def _last_part(data: Dataset) -> str:
    return next(part for part in ("test", "validation", "train") if len(getattr(data, part)))


class ReportSection(ResultsSection):
    title, tooltip, order = "Report", "Scores beside baselines, curves, the worst mistakes and leaks", 10

    def __init__(self, experiment: Experiment, analyses: Analyses) -> None:
        super().__init__(experiment, analyses)
        tooltip = "Write this report as one web page, which works offline"
        self.writer, self.sheet = FileWriter("Web page", "Write", tooltip, self._write, experiment, ".html"), Sheet()
        self.widget = column([self.writer.widget, self.writer.question, self.sheet])
        self._shown: ModelReport | None = None

    def _computed(self) -> Computed:
        setup = self.experiment.setup
        metrics, doubts = setup.options.metrics, [MAY_HAVE_SEEN] * setup.may_have_seen_test_rows

        def work(model: nk.Model, data: Dataset) -> ModelReport:
            return ModelReport(findings_of(model, data, _last_part(data), metrics), doubts)

        return self.computed(work, metrics, doubts)

    def refresh(self) -> None:
        found = self._computed()
        if found.value is None:
            self.sheet.show_pending(found, "Scoring the model, and fitting a linear one to compare it with…")
        elif found.value is not self._shown:
            self.sheet.show(found.value.sections, found.value.title)
        if found.value is not self._shown:
            self._shown = found.value
            self.writer.forget()
        set_visible(self.writer.widget, self._shown)
        self.writer.show(f"{file_stem(self.experiment.setup)}-report.html", self._shown is not None)

    def _write(self, path: Path) -> Written:
        if (report := self._computed().value) is None:
            raise StateError("The weights have changed. Wait for their report, and then write it.")
        report.save(path.expanduser())
        return Written(f"Wrote {path}.")


class ThresholdSection(ResultsSection):
    """It shows only validation rows, so that moving the slider chooses nothing on the test part."""

    title, tooltip, order = "Threshold", "Trade missed rows against false alarms", 20

    def __init__(self, experiment: Experiment, analyses: Analyses) -> None:
        super().__init__(experiment, analyses)
        self.slider = lazy_widgets.FloatSlider(0.5, min=0.01, max=0.99, step=0.01, readout=False, description="Try")
        self.box = lazy_widgets.Text(continuous_update=False, tooltip="A probability above 0 and below 1")
        self.best = button("Highest F1", "Try the threshold with the highest F1", self.handler(self._try_best))
        self.use = button(
            "Use it", "Predict and score with this threshold, and save it with the model", self.handler(self._use)
        )
        self.use.button_style = "primary"
        self.clear = button("Reset", "Answer with the likelier class again", self.handler(self._set, None))
        on_change(self.slider, self.handler(self._slide))
        on_change(self.box, self.handler(self._type))
        self.sheet, self._trying = Sheet(), 0.5
        self._findings: Findings | None = None
        self._controls = row([self.slider, self.box, self.best, self.use, self.clear], "threshold")
        self.widget = column([self._controls, self.sheet])

    @classmethod
    def offered(cls, setup: Setup) -> bool:
        return bool(setup.data and has_threshold(setup.data.preprocessing))

    def refresh(self) -> None:
        found = self.computed(_with_tradeoff)
        if found.value is not self._findings:
            self._findings = found.value
            self._trying = (found.value.kept.threshold or 0.5) if found.value else self._trying
        if (findings := self._findings) is None:
            self.sheet.show_pending(found, "Predicting the validation rows…")
        else:
            kept = (
                "A threshold in use is saved with the model, and Predict and the scores follow it. Training drops it."
            )
            self.sheet.show([*threshold_blocks(findings, self._trying), Prose(kept, "quiet")])
        present = findings.kept.threshold if findings else None
        self.slider.value, self.box.value = self._notch, f"{self._trying:g}"
        self.best.disabled = not (findings and findings.tradeoff)
        self.use.disabled = findings is None or self._trying == (present or 0.5)
        self.clear.disabled = present is None

    @property
    def _notch(self) -> float:
        return min(max(round(self._trying, 2), self.slider.min), self.slider.max)

    def _slide(self, value: float) -> None:
        if round(value, 2) != self._notch:  # the browser sends back the notch that it was put on
            self._trying = round(value, 2)

    def _type(self, text: str) -> None:
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise OptionError(f"The threshold is a probability such as 0.3, not {text!r:.40}.") from None
        self._trying = THRESHOLD.check(value, "The model")

    def _try_best(self) -> None:
        if self._findings and self._findings.tradeoff:
            self._trying = self._findings.tradeoff.best()

    def _use(self) -> None:
        if self.computed(_with_tradeoff).value is not self._findings:
            raise StateError("The weights have changed. Look at their thresholds first.")
        self._set(self._trying)

    def _set(self, threshold: float | None) -> None:
        self.experiment.show(changes.with_threshold(self.experiment.settled(), threshold))


def _with_tradeoff(model: nk.Model, data: Dataset) -> Findings:
    findings = findings_of(model, data, _last_part(data))
    findings.tradeoff  # noqa: B018 (it is worked out here, in the background)
    return findings
