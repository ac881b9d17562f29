"""A series from the sample menu to a stream that learns as it passes."""

import re

import numpy as np
import pytest

from browser.lab_driver import expect, wait_until


def test_a_series_is_drawn_and_learned_online_by_rtrl(lab):
    lab.execute("import netkiln_widgets.state.online as each; each.FEWEST_PIECES = 4")
    lab.choose("Data", "sunspots (sample)")
    lab.screen.locator(".nk-view").filter(has_text="Data details").click()
    expect(lab.screen.locator(".nk-sheet .nk-scatter polyline")).to_have_count(3)
    lab.screen.locator(".nk-view").filter(has_text="Network").click()
    lab.button("Weights").click()
    lab.button("Gradient by lag").click()
    assert lab.plotted("lags of lstm_1", "lag") == list(range(12))

    lab.type("Batch size", 1)
    lab.choose("Learner", "RTRL")
    expect(lab.screen.locator(".nk-cost")).to_contain_text("exact gradient")
    lab.button("Online", lab.screen.locator(".nk-controls")).click()
    expect(lab.status).to_contain_text("Finished online")
    wait_until(lambda: lab.plotted("target", "step")[-1] == 309, "the last year")
    assert lab.plotted("target")[-3:] == pytest.approx([15.2, 7.5, 2.9], abs=1e-3)
    errors = np.subtract(lab.plotted("prediction"), lab.plotted("target"))[-100:]
    assert lab.plotted("error")[-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    expect(lab.status).to_contain_text(re.compile(r"RMSE [\d.]+ over 296 forecasts; exponential smoothing gets"))
    expect(lab.screen.locator(".nk-figure").last).to_be_in_viewport(ratio=1)
