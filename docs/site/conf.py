"""Sphinx's settings, and the links from code spans such as `nk.Dense` to the reference."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import netkiln
from public_names import known_names

project, version = "netkiln", netkiln.__version__
extensions = ["myst_nb", "sphinx_copybutton"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # notebooks are kept with their outputs, which `make notebooks` renews
nb_merge_streams = True
highlight_language = "text"
copybutton_exclude = ".linenos, .gp, .go"  # the prompts and the output of an example
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", "netkiln"
html_static_path, html_css_files = ["static"], ["site.css"]
html_show_copyright = html_show_sphinx = html_copy_source = False

KNOWN = known_names()


def link_names(app: Sphinx, doctree: nodes.document) -> None:
    for span in list(doctree.findall(nodes.literal)):
        called = re.fullmatch(r"([\w.]+)(\(.*\))?", span.astext())
        is_plain = isinstance(span.parent, nodes.paragraph)  # not in a title or a link
        if is_plain and called and (target := KNOWN.get(called[1])):
            span.replace_self(
                addnodes.pending_xref("", span.deepcopy(), refdomain="py", reftype="obj", reftarget=target)
            )


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_names)
