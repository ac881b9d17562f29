"""Builds the manual as a site, in build/site or in the folder that is named, with no network.

The README is its first page, and the links under the README's "Manual" are its menu. So every page stays plain
Markdown, and what only Sphinx understands is added to a copy.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

import reference

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"\]\(([^)#:]+)[^)]*\)")


def menu(caption: str, pages: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}" * bool(caption), "", *pages, "```", ""])


def first_page(references: list[str]) -> str:
    text = (ROOT / "README.md").read_text("utf-8")
    for caption, links in re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^#|\Z)", text.partition("\n## Manual\n")[2]):
        text += menu(caption, LINK.findall(links) + references * (caption == "Reference"))
    return text


def gather(source: Path) -> None:
    """Lays the pages out as they are in the project, so that their links hold."""
    pages = {f"reference/{name}": text for name, text in reference.pages().items()}
    pages["index.md"] = first_page(list(pages))
    for path in ROOT.glob("docs/**/*.md"):
        pages[path.relative_to(ROOT).as_posix()] = path.read_text("utf-8").replace("../README.md", "../index.md")
    notebooks = LINK.findall(pages["docs/notebooks.md"])
    pages["docs/notebooks.md"] += menu("", [each for each in dict.fromkeys(notebooks) if each.endswith(".ipynb")])
    for path in ROOT.glob("notebooks/**/*.ipynb"):
        if ".ipynb_checkpoints" not in path.parts:
            pages[path.relative_to(ROOT).as_posix()] = path.read_text("utf-8")
    pages["notebooks/data/README.md"] = "---\norphan: true\n---\n" + (ROOT / "notebooks/data/README.md").read_text(
        "utf-8"
    )
    for name, text in pages.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, "utf-8")
    for name, text in pages.items():  # pictures, and files to download
        for link in LINK.findall(text):
            original, copy = (ROOT / name).parent / link, (source / name).parent / link
            if original.is_file() and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(original, copy)


def build(site: Path) -> int:
    """Gives Sphinx's exit status. A broken link, or any other warning, is a failure."""
    with tempfile.TemporaryDirectory() as scratch:
        gather(source := Path(scratch, "source"))
        options = ["--quiet", "--fail-on-warning", "--conf-dir", str(Path(__file__).parent)]
        return build_main([*options, "--doctree-dir", str(Path(scratch, "trees")), str(source), str(site)])


if __name__ == "__main__":
    site = Path(sys.argv[1] if sys.argv[1:] else ROOT / "build" / "site").resolve()
    status = build(site)
    print(f"Open {(site / 'index.html').as_uri()}")
    sys.exit(status)
