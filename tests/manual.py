"""The blocks of code in the manual, for the tests that run them and the pictures that show what they give."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language="python"):
    """`page` is a whole path, or one inside docs/."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"))
