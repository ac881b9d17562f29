"""Runs the notebooks in `netkiln lab` and Chromium, and stores their outputs. It needs the `test` extra.

python docs/site/outputs.py               # all of them, as `make notebooks` does
python docs/site/outputs.py tour 2-cnn    # those with these names

A widget is stored as a picture of how it looks once it has finished. So is an SVG, which JupyterLab does not show in
an untrusted notebook. To have buttons pressed first, give a cell the metadata {"netkiln": {"clicks": ["Train"]}}.
"""

import base64
import functools
import io
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
from PIL import Image
from playwright.sync_api import sync_playwright

from camera import ROOT, Page, at_rest, expect, launch, serve, wait_until
from netkiln_widgets.controls.front_end import WIDGET_VIEW

NOTEBOOKS = ROOT / "notebooks"
SCALE, COLOURS = 1.5, 256  # sharp on a dense screen, and still small
WINDOW = {"width": 1060, "height": 1400}  # its outputs are about as wide as the site's pages
WORKBENCH_WINDOW = {"width": 1366, "height": 860}
PATIENCE_MS = 600_000
SETTINGS = {"windowingMode": "none", "autoScrollOutputs": False, "showOutputPlaceholder": False}
INLINE_PHOTO = re.compile(r"data:image/png;base64,([\w+/=]{20000,})")  # as in a report, where no chart is that large
CELL = "(number) => jupyterapp.shell.currentWidget.model.cells.get(number).toJSON()"
IS_DRAWN = """(output) => {
    const figures = [...output.querySelectorAll(".nk-figure > :last-child")].filter((each) => each.offsetParent);
    return figures.length > 0 && figures.every((each) => each.children.length > 0);
}"""


def photograph(lab, place):
    lab.page.mouse.move(0, 0)
    picture, file = at_rest(lab.page, place.screenshot), io.BytesIO()
    picture.quantize(COLOURS, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(file, "PNG", optimize=True)
    data = {"image/png": base64.b64encode(file.getvalue()).decode(), "text/plain": "<a picture of the live output>"}
    return nbformat.v4.new_output("display_data", data, metadata={"image/png": {"width": round(picture.width / SCALE)}})


def photograph_widget(lab, place, clicks):
    widget = place.locator(".nk-workbench, .nk-plots").first
    classes = widget.get_attribute("class").split()
    lab.page.set_viewport_size(WORKBENCH_WINDOW if "nk-workbench" in classes else WINDOW)
    for label in clicks:
        lab.button(label, widget).first.click()
        if label == "Train":
            expect(lab.status).to_contain_text("Finished", timeout=PATIENCE_MS)
    widget.scroll_into_view_if_needed()
    if "nk-fitting" in classes:  # a busy page draws late
        expect(widget.locator(".nk-run-status")).to_contain_text("Finished")
    wait_until(lambda: widget.evaluate(IS_DRAWN), "the plots")
    made = photograph(lab, widget)
    lab.page.set_viewport_size(WINDOW)
    return made


def as_jpeg(found):
    Image.open(io.BytesIO(base64.b64decode(found[1]))).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def static_outputs(lab, number, clicks):
    """Of a cell that has run."""
    places = lab.page.locator(".jp-Notebook .jp-Cell").nth(number).locator(".jp-OutputArea-output")
    outputs = nbformat.from_dict(lab.page.evaluate(CELL, number)["outputs"])
    if error := next((each for each in outputs if each.output_type == "error"), None):
        raise SystemExit(f"Cell {number + 1} fails with {error.ename}: {error.evalue}")
    for position, output in enumerate(outputs):
        data, place = output.get("data", {}), places.nth(position)
        if WIDGET_VIEW in data:
            yield photograph_widget(lab, place, clicks)
        elif "image/svg+xml" in data:
            yield photograph(lab, place.locator("img"))
        elif "nk-still" in data.get("text/html", "") or data == {"text/plain": ""}:
            continue  # it stands in for a widget, or for an earlier fit of this cell
        elif "image/jpeg" in data:  # Pillow gives two formats, and a text with an address in it
            kind = "image/jpeg" if len(data["image/jpeg"]) < len(data["image/png"]) / 3 else "image/png"
            yield nbformat.v4.new_output("display_data", {kind: data[kind], "text/plain": "<a picture>"})
        else:
            if "text/html" in data:
                data["text/html"] = INLINE_PHOTO.sub(as_jpeg, data["text/html"])
            yield output


def renew(path, browser, server):
    notebook, name = nbformat.read(path, as_version=4), path.relative_to(NOTEBOOKS).as_posix()
    cells = {number: cell for number, cell in enumerate(notebook.cells) if cell.cell_type == "code"}
    for cell in cells.values():
        cell.outputs = []
    (server.folder / name).parent.mkdir(exist_ok=True)
    nbformat.write(notebook, server.folder / name)

    lab = Page(browser, server, f"/workspaces/{path.stem}/tree/{name}")
    lab.page.set_viewport_size(WINDOW)
    lab.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.isReady")
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")
    for count, (number, cell) in enumerate(cells.items(), 1):
        lab.page.evaluate("(number) => { jupyterapp.shell.currentWidget.content.activeCellIndex = number; }", number)
        lab.command("notebook:run-cell")
        cell.outputs = list(static_outputs(lab, number, cell.metadata.get("netkiln", {}).get("clicks", ())))
        cell.execution_count = count
    lab.expect_no_complaints()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    lab.page.context.close()
    nbformat.write(notebook, path)


def main(names):
    paths = {each.stem: each for each in sorted(NOTEBOOKS.rglob("*.ipynb")) if ".ipynb_checkpoints" not in each.parts}
    if unknown := [each for each in names if Path(each).stem not in paths]:
        raise SystemExit(f"There is no notebook {unknown[0]!r}. Choose from {', '.join(paths)}.")
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as playwright:
        settings = Path(home, "config/lab/user-settings/@jupyterlab/notebook-extension")
        settings.mkdir()
        (settings / "tracker.jupyterlab-settings").write_text(json.dumps(SETTINGS))
        shutil.copytree(NOTEBOOKS / "data", server.folder / "data")
        dense = SimpleNamespace(
            new_context=functools.partial(launch(playwright).new_context, device_scale_factor=SCALE)
        )
        for path in [paths[Path(each).stem] for each in names] or paths.values():
            renew(path, dense, server)
            print(f"{path.relative_to(ROOT)}: {path.stat().st_size / 1000:,.0f} KB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
