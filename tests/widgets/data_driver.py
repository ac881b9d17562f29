"""Works the data bar and its tabs from the kernel's side."""

from pathlib import Path

from widgets.screen_driver import send


def open_path(screen, path):
    screen.data.path.value = str(path)
    screen.data.open.click()


def open_text(screen, content, name="rows.csv"):
    Path(name).write_text(content)
    open_path(screen, name)


def upload(widget, name, content):
    upload_files(widget, {name: content})


def upload_files(widget, files):
    message = {"upload": "one", "size": sum(map(len, files.values())), "parts": [(name, 0) for name in files]}
    send(widget, {**message, "last": True}, [*files.values()])


def view(screen, name="Data details"):
    screen.views.tabs[name].click()
    return screen.views.panes[name]


def columns(pane):
    """The preview's columns as the browser gets them, by name."""
    return {each["name"]: each for each in pane.grid.cells.columns}


def set_column(details, name, **change):
    ((what, value),) = change.items()
    send(details.grid.cells, {"name": name, "property": what, "value": value})


def way(pane, title):
    """One of the ways of predicting."""
    next(tab for tab in pane.tabs.children if tab.description == title).click()
    return pane.modes[title]


def file_pane(screen):
    return way(view(screen, "Predict"), "File")


def predict(screen, path):
    pane = file_pane(screen)
    pane.box.path.value = str(path)
    pane.box.open.click()
    return pane
