"""Remakes the manual's pictures, by working `netkiln lab` in Chromium. It needs the `test` extra.

python docs/site/pictures.py                      # all of docs/pictures/, and the pictures of the screen's Examples
python docs/site/pictures.py job-text diagram     # only these, and any others that come of the same steps

job-photos and job-text download a pretrained network the first time. A new picture is a function in scenes/.
"""

import argparse
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from camera import SCENES, Camera, expect, launch, serve
from scenes import guide, jobs, overview, tutorial  # noqa: F401

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], epilog=f"Names: {', '.join(SCENES)}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as job-text for job-text.png")
    names = parser.parse_args().names or [*SCENES]
    if unknown := [each for each in names if each not in SCENES]:
        parser.error(f"No picture is called {unknown[0]}. There are {', '.join(SCENES)}.")
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as playwright:
        lab = Camera(launch(playwright, "--disable-lcd-text"), server)  # coloured fringes would fill the palette
        expect(lab.status).to_be_visible()
        for each in dict.fromkeys(SCENES[name] for name in names):
            print(each.__name__, flush=True)
            each(lab)
