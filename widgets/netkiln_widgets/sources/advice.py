"""Turns the loaders' advice, which names Python arguments, into advice that names the screen's controls."""

import re

from netkiln.data.reading.options import Reading
from netkiln.options import options_of

# Quoted text comes from the file, and is matched only so that it is passed over.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PHRASES = {
    "Choose the columns with inputs=": "Change a column's role to use it",
    "Name the columns to use with inputs=": "Give a column the role of input",
    "Choose such inputs with known=": "Give such columns the role 'known'",
    "Take it out of static, or list it in known": "Give it the role input or known",
    "Name the column of their ids with id=": "Give the column of their names the role id",
    "Leave it out of inputs": "Leave it out",
    "Choose with inputs= and target=": "Choose others under Inputs and Target",
    "Pass kinds= to change that": "Change its kind to read it otherwise",
    "dayfirst=True or False": "Dayfirst to yes or no",
    " Pass regular=True to fill the gaps instead.": "",
    "scale=False": "Scale to off",
    "join_times=False": "Join times to off",
}
_NAMES = [
    *(each.name for each in options_of(Reading)),
    "inputs",
    "target",
    "task",
    "size",
    "channels",
    "labels",
    "masks",
    "seconds",
    "bands",
    "window",
    "horizon",
    "time",
    "id",
    "zone",
]
_OPTION = rf"(?P<name>{'|'.join(_NAMES)})=(?P<value>True|False|'[^']*'|-?\d[\d.e+]*(?<!\.))?"
_ADVICE = re.compile(
    "|".join(
        [
            _QUOTED,
            *map(re.escape, _PHRASES),
            rf"(?P<role>Pass kinds=\{{{_QUOTED}: 'text'\}} to use it; nk\.auto)",  # its kind is text already
            rf"kinds=\{{{_QUOTED}: '(?P<kind>number|text)'\}}",
            r"(?P<verb>\b[Pp]ass)(?= (both |the right |a smaller )?[a-z_]+=)",
            rf"(?<= ){_OPTION}",
        ]
    )
)


def on_screen(message: str) -> str:
    """Such as "Set Missing to -200" for "Pass missing=-200"."""
    return _ADVICE.sub(_reworded, message)


def of_a_run(warning: str) -> str:
    """A run's warning, with the screen's way to choose the positive class."""
    advice = " Choose the Positive class under More training settings."
    return re.sub(r"(?s)(?<=% of the rows\.) Pass positive=.*", advice, warning)


def _reworded(found: re.Match[str]) -> str:
    if found["role"]:
        return "Give it the role of input to use it; Auto"
    if found["kind"]:
        return f"its kind to {found['kind']}"
    if found["verb"]:
        return "Set" if found["verb"] == "Pass" else "set"
    if not found["name"]:
        return _PHRASES.get(found[0], found[0])
    label, value = found["name"].replace("_", " ").capitalize(), found["value"]
    words = {"True": "yes", "False": "no", "'classes'": "classes", "'numbers'": "numbers"}
    return f"{label} to {words.get(value, value)}" if value else label
