"""Writes the reference as Markdown, from the docstrings of every public name."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import netkiln as nk
from netkiln import cli
from public_names import MEMBERS, NAMED, docstring, entries, is_called_by_users, sections, signature, things

# Each page, and the modules whose public names it has. The longest match decides.
PAGES = {
    "Data": "data",
    "Auto and pretrained networks": "recipes pretrained estimators",
    "Models": "model network diagram",
    "Layers": "layers data.tables.bag_layer",
    "Initializers and regularizers": "layers.initializers layers.regularizers",
    "Training": "training model.streams",
    "Results": "evaluation explanations",
    "Experiments": "experiments",
    "The screen": "netkiln_widgets",
    "Tensors and devices": "graph ops tensors devices",
    "Your own layers": "layers.base layers.context registration",
    "Errors": "errors",
}
PLURALS = {"activation": "Activations", "loss": "Losses", "metric": "Metrics", "initializer": "Initializers"}


def page_of(thing: Any) -> str:
    module = inspect.unwrap(thing).__module__.removeprefix("netkiln.")
    matches = [
        (len(each), page) for page, modules in PAGES.items() for each in modules.split() if _within(module, each)
    ]
    return "Your own layers" if thing is nk.Cell else max(matches)[1]


def _within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def prose(text: str) -> str:
    """A docstring is plain text but for its code spans, so x * y and <b> must not become markup."""
    parts = re.split(r"(`[^`]*`)", text)
    return "".join(part if i % 2 else re.sub(r"([*_<|\[\\])", r"\\\1", part) for i, part in enumerate(parts))


def directive(kind: str, name: str, blocks: list[str]) -> str:
    body = "\n\n".join(filter(None, blocks))
    fence = "`" * (max(map(len, re.findall("`+", body)), default=0) + 3)  # longer than any inside it
    return f"{fence}{{py:{kind}}} {name}\n\n{body}\n{fence}"


def blocks_of(thing: Any, is_called: bool = True) -> Iterator[str]:
    for title, text in sections(docstring(thing)).items():
        if title == "Attributes" or (title == "Args" and not is_called):
            continue  # they stand among the members
        if title == "Args":
            yield "```{rubric} Parameters\n```"
            yield "\n".join(f"- `{name}`: {prose(about)}" for name, about in entries(text).items())
        elif title == "Equation":
            yield f"```{{rubric}} {title}\n```\n\n```text\n{text}\n```"
        elif title == "Example":
            yield f"```{{rubric}} {title}\n```\n\n```pycon\n{text}\n```"
        else:
            yield f"```{{rubric}} {title}\n```\n\n{prose(text)}" if title else prose(text)


def members_of(name: str, cls: type) -> Iterator[str]:
    described = entries(sections(docstring(cls)).get("Attributes", ""))
    for member in MEMBERS.get(name.rpartition(".")[2], []):
        if inspect.isfunction(found := getattr(cls, member, None)):
            yield directive("method", member + signature(found), list(blocks_of(found)))
        elif member in described:
            yield directive("attribute", member, [prose(described[member])])
        elif isinstance(found, property) or hasattr(found, "attrname"):  # the latter is a cached property
            yield directive("attribute", member, list(blocks_of(found)))
        else:  # an option
            yield directive("attribute", member, [prose(entries(sections(docstring(cls))["Args"])[member])])


def entry(name: str, thing: Any) -> str:
    call = name + signature(thing) if is_called_by_users(name, thing) else name
    if inspect.isclass(thing):
        return directive("class", call, [*blocks_of(thing, call != name), *members_of(name, thing)])
    return directive("function", call, list(blocks_of(thing)))


def table(kind: str, rows: dict[str, Any]) -> str:
    summaries = (prose(docstring(thing).partition("\n")[0]) for thing in rows.values())
    # In a table, even a code span's bar must be escaped.
    cells = (re.sub(r"(?<!\\)\|", r"\|", each) for each in summaries)
    return "\n".join([f"| {kind} | what it is |", "|---|---|", *map("| `{}` | {} |".format, rows, cells)])


def heading_of(name: str, thing: Any) -> str:
    """The part of its page that a name stands in, or nothing."""
    if page_of(thing) == "Layers":
        return getattr(thing, "family", None) or ("Joining values" if getattr(thing, "joins", False) else "Others")
    return {"nk.data.tasks": "Generated tasks", "nk.ops": "Functions over tensors"}.get(name.rpartition(".")[0], "")


def page(title: str, members: dict[str, Any]) -> str:
    parts: dict[str, dict[str, Any]] = {nk.Dense.family if title == "Layers" else "": {}}
    for name, thing in members.items():
        parts.setdefault(heading_of(name, thing), {})[name] = thing
    blocks = [f"# {title}", "The examples assume `import netkiln as nk` and `import numpy as np`."]
    if len(parts) > 2:
        groups = (f"| {heading} | {', '.join(map('`{}`'.format, part))} |" for heading, part in parts.items())
        blocks.append("\n".join(["| kind | names |", "|---|---|", *groups]))
    for heading, part in parts.items():
        blocks += [f"## {heading}" * bool(heading), table("name", part), *map(entry, part, part.values())]
    return "\n\n".join(filter(None, blocks)) + "\n"


def names_page() -> str:
    blocks = ["# Activations, losses and metrics", 'Give one of these by its name, as in `activation="relu"`.']
    for kind, plural in PLURALS.items():
        blocks += [f"## {plural}", table(kind, {f'"{name}"': NAMED[kind][name] for name in NAMED[kind]})]
    return "\n\n".join(blocks) + "\n"


def commands_page() -> str:
    blocks = ["# The command line", "`python -m netkiln` is the same as `netkiln`."]
    (commands,) = [each for each in cli._parser()._actions if isinstance(each.choices, dict)]
    for about in commands._get_subactions():
        usage = commands.choices[about.dest].format_help()
        blocks += [f"## netkiln {about.dest}", f"{about.help[0].upper()}{about.help[1:]}.", f"```text\n{usage}```"]
    return "\n\n".join(blocks) + "\n"


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    found: dict[str, dict[str, Any]] = {title: {} for title in PAGES}
    for name, thing in things().items():
        if name.startswith("nk.") or "." not in name:  # a method stands in its class
            found[page_of(thing)][name] = thing
    texts = {title: page(title, members) for title, members in found.items()}
    texts |= {"Names": names_page(), "Command line": commands_page()}
    return {f"{title.lower().replace(' ', '-')}.md": text for title, text in texts.items()}
