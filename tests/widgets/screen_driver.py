"""Works the screen's widgets from the kernel's side, as a page and a notebook do.

No other test of the screen reaches for anything private, and tests/test_layout.py sees to that.
"""

import contextlib
import html
import json
import re
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from netkiln.errors import StateError


class Notebook:
    """As much of IPython as a workbench asks for: the variables, and word of the end of each cell."""

    def __init__(self):
        self.user_ns, self.listeners = {}, []
        self.events = SimpleNamespace(
            register=lambda _, each: self.listeners.append(each), unregister=lambda _, each: self.listeners.remove(each)
        )

    def run_cell(self, **variables):
        self.user_ns.update(variables)
        for each in self.listeners:
            each(None)


def display(bench, notebook):
    """Its screen. A test finds the workbench and the notebook on that, as `bench` and `notebook`."""
    bench._repr_mimebundle_()
    screen = bench._screen
    screen.bench, screen.notebook = bench, notebook
    return screen


def ask_as_tab(bench, name):
    """What JupyterLab's tab asks of its kernel as it closes: "at_stake", and then perhaps "discard"."""
    from netkiln_widgets.lab import tabs

    with mock.patch.object(tabs, "_bench", bench):
        return tabs.answer(name).data["value"]


def at_stake(bench):
    return ask_as_tab(bench, "at_stake")


def send(widget, message, buffers=()):
    """A message from the widget's side in the page."""
    widget._handle_custom_msg(message, [*buffers])


def has_class(widget, name):
    return f"nk-{name}" in widget._dom_classes


def text(words):
    return html.unescape(words.value)


def visible(widget):
    return not has_class(widget, "gone")


def facts(card):
    """Its output and its weights."""
    return " · ".join(filter(None, [text(card.output), text(card.facts).partition(" · ")[0]]))


def fields(form):
    """By their labels. A choice that has a form of its own stands first in a box with that."""
    own = (getattr(each, "children", [each])[0] for each in (*form.basic.children, *form.advanced.children))
    return {each.description: each for each in own}


def field(form, name):
    return fields(form)[name.replace("_", " ").capitalize()]


def type_into(form, name, value):
    field(form, name).value = value


def saved_setup(bench):
    with tempfile.TemporaryDirectory() as folder:
        bench.save_setup(path := Path(folder, "saved.nk.json"))
        return json.loads(path.read_text("utf-8"))


def wait_until(check):
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_redraw(screen):
    """For the end of one that is under way. `code` waits for that, and unlike a click it draws nothing itself."""
    with contextlib.suppress(StateError):  # a network with a mistake has no code
        screen.bench.code()


def wait_for_status(screen, words, seconds=60):
    deadline = time.monotonic() + seconds
    while words not in text(screen.status.words):
        assert time.monotonic() < deadline, (text(screen.status.words), text(screen.notices.error))
        time.sleep(0.01)
    wait_for_redraw(screen)  # the other panes are drawn after the status


def is_running(screen):
    """Whether there is a run, which may be paused."""
    return not screen.controls.stop.disabled


def wait_for_end(screen):
    wait_until(lambda: not is_running(screen))
    wait_for_redraw(screen)


def start(screen, epochs):
    type_into(screen.settings.run_form, "epochs", str(epochs))
    screen.controls.train.click()


def train(screen, epochs=3):
    start(screen, epochs)
    wait_for_status(screen, "Finished")


def step(screen, times=1):
    """Presses Step, and waits for each to be taken."""

    def taken():
        paused = re.match(r"Paused at .*, after ([\d,]+) step", text(screen.status.words))
        return int(paused[1].replace(",", "")) if paused else 0

    for _ in range(times):
        before = taken()
        screen.controls.step.click()
        wait_until(lambda before=before: taken() > before)
        wait_for_redraw(screen)


def stop(screen):
    screen.controls.stop.click()
    wait_for_status(screen, "Stopped")


def add_layer(screen, name, path=None):
    (path or screen.stack).add.click()
    buttons = [each for row in screen.stack.menu.children for each in getattr(row, "children", ())]
    next(each for each in buttons if each.description == name).click()


def sent(screen, source, column):
    """An array as the browser gets it."""
    packed = screen.plots.panel.frame[source]["data"][column]
    packed = packed[0] if column == "image" else packed
    return np.frombuffer(packed["float32"], "<f4").reshape(packed["shape"])
