"""`model.report`: puts the sections together."""

from collections.abc import Sequence

from pandas import DataFrame

from netkiln.data.report import count, listed
from netkiln.drawing.blocks import Document, Prose, Section
from netkiln.evaluation import class_sections, doubt_sections, number_sections
from netkiln.evaluation.findings import Findings
from netkiln.evaluation.held_out import LEARNED, has_threshold
from netkiln.evaluation.score_section import score_section, score_table
from netkiln.evaluation.seen_rows import SPLIT_ANEW, is_split_anew
from netkiln.evaluation.seen_steps import LEARNED_TEST, has_seen_test_rows

ON_TRAINING_ROWS = (
    "These are the rows that the model has learned from, so the scores flatter it. Judge it on the test part."
)


class ModelReport(Document):
    """How good a model is: its scores with intervals, beside those of simpler models, and its worst mistakes.

    `model.report` gives one. Print it, or end a notebook's cell with it to get the charts too. Each table below is a
    DataFrame. One that does not apply to the model's kind of target is None.

    The linear model that it compares with is a logistic or ridge regression. The validation rows choose its penalty,
    and it never sees the test part. Its inputs are:

    - for a table, the model's columns: numbers standardised, an indicator for each category, and TF-IDF of a text;
    - for pictures, sounds and arrays, the values, averaged down to at most 800, or to 5,000 if a row is a vector;
    - for a series, the last steps of the window;
    - for recordings, each input's spread, and its mean in six stages;
    - for the characters of a text, the last three.

    Each group, or each long stretch of a series or a text, counts as one unit. The intervals are:

    - for accuracy, precision, recall, F1 and coverage, Clopper and Pearson's, with fewer effective rows where rows are
      alike or classes are averaged;
    - for AUC and average precision, the same, with the effective rows from DeLong's variance or from the number of
      positive rows;
    - for RMSE, MAE, R² and log loss, the studentised bootstrap of the logarithm, and none from fewer than four units;
    - for a metric of your own, the percentile bootstrap.

    A p-value compares two models row by row. It comes from giving each row's or group's difference either sign, which
    for accuracy is McNemar's exact test. Stretches of time get a t-test. All draws are seeded, so the same weights and
    data give the same report.

    Attributes:
        scores: A row for each score. The columns are the `model`'s score, its 95% interval from `low` to `high`, the
            scores of the `constant` guess and the `linear` model, and the p-values of the differences, `p_constant`
            and `p_linear`. A forecast also has its baselines.
        classes: A row for each class, with its number of `rows`, its `precision`, `recall` and `f1` with their
            intervals, and its `auc`.
        calibration: For each tenth of the range of probabilities, the mean `probability` and the `share` that came
            true. The two are close if the probabilities can be trusted.
        thresholds: For two classes, a row for each threshold, with its `precision`, `recall` and `f1` on the
            validation rows, and the numbers `found` and of `false_alarms`.
        best_threshold: The threshold with the highest F1 on the validation rows.
        coverage: For numbers, a row for each level of prediction interval, with its `width` and its `coverage`, which
            is the share of the actual values that it held.
        mistakes: The worst hundred, by their `place` in the part: the wrong answers that gave the actual class the
            lowest probability, or the largest errors.
        warnings: A list of reasons why the scores may be too good, such as leaks. They are Python warnings too.

    Example:
        >>> data = nk.data.sample("penguins")
        >>> model = nk.Sequential([nk.Dense(3, activation="softmax")], seed=0)
        >>> history = model.fit(data, epochs=3, optimizer=nk.Adam(0.1), progress=False)
        >>> accuracy = model.report(data).scores.loc["accuracy"]
        >>> print(accuracy["constant"].round(2), accuracy["low"] > accuracy["constant"])
        0.44 True
    """

    classes: DataFrame | None = None
    calibration: DataFrame | None = None
    thresholds: DataFrame | None = None
    best_threshold: float | None = None
    coverage: DataFrame | None = None

    def __init__(self, findings: Findings, doubts: Sequence[str] = ()) -> None:
        self.scores = score_table(findings)
        self.mistakes = doubt_sections.mistake_table(findings)
        found, notes = doubt_sections.leak_findings(findings)
        leaks = [Prose("There is a warning of a leak at the top.")] * bool(found) + [*map(Prose, notes)]
        learned = [LEARNED] * (findings.part == "validation" and findings.has_learned_validation)
        learned += [LEARNED_TEST] * (findings.part == "test" and has_seen_test_rows(findings.kept.seen, findings.data))
        learned += [SPLIT_ANEW] * (findings.part == "test" and is_split_anew(findings.kept.sampled, findings.data))
        self.warnings = [*doubts, *[ON_TRAINING_ROWS] * (findings.part == "train"), *learned, *found]
        sections = [
            Section("", [Prose(each, "warning") for each in self.warnings]),
            score_section(findings, self.scores),
            *(self._of_classes(findings) if findings.known.classes else self._of_numbers(findings)),
            doubt_sections.mistake_section(findings, self.mistakes),
            Section("Leaks", leaks),
        ]
        names, rows = findings.known.target_names, count(len(findings.rows), f"{findings.part_name} row")
        is_span = (getattr(findings.known, "horizon", 0) or 1) > 1
        what = f"{names[0]} to {names[-1]}" if is_span else listed(names, len(names), 3)
        super().__init__(f"{findings.data.name}: {what}, on {rows}", sections)

    def _of_classes(self, findings: Findings) -> list[Section]:
        self.classes, calibration = class_sections.class_table(findings), class_sections.calibration_table(findings)
        self.calibration = calibration.drop(columns="is_off")
        if (curve := findings.tradeoff) is not None:
            self.thresholds, self.best_threshold = class_sections.threshold_table(curve), curve.best()
        sections = [
            class_sections.class_section(findings, self.classes),
            class_sections.curve_section(findings, self.classes, calibration),
        ]
        if has_threshold(findings.known):
            how = Prose("To move it, set model.decision_threshold, or use Threshold in the Results tab.", "quiet")
            sections.append(Section("Threshold", [*class_sections.threshold_blocks(findings), how]))
        return sections

    def _of_numbers(self, findings: Findings) -> list[Section]:
        self.coverage = number_sections.coverage_table(findings)
        return [number_sections.residual_section(findings), number_sections.interval_section(findings, self.coverage)]
