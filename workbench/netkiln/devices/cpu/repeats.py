"""Jobs whose text differs only in its numbers become one C function, so that a repeated block is compiled once."""

import re
from collections import defaultdict
from collections.abc import Sequence

from netkiln.devices.expressions import block

_MANY_JOBS = 150  # fewer compile quickly, and short ones run faster with their numbers known
_VARIABLE = re.compile(r"(\bloop\d+\b|(?<![\w.])(?<!\de-)\d+(?![\w.]))")  # a whole number, or the name of a loop


def job_table(jobs: Sequence[str], are_long: bool) -> list[str]:
    """The functions, and `jobs`: for each job its function, with the numbers that set it apart."""
    alike: defaultdict[tuple[tuple[str, ...], int], dict[int, list[str]]] = defaultdict(dict)
    stay_apart = not are_long and len(jobs) < _MANY_JOBS
    for number, body in enumerate(jobs):
        pieces = _VARIABLE.split(body)
        alike[tuple(pieces[::2]), number * stay_apart][number] = pieces[1::2]
    source, calls = list[str](), {}
    for kind, ((texts, _), members) in enumerate(alike.items()):
        columns: dict[tuple[str, ...], int] = {}
        parts = [texts[0]]
        for values, text in zip(zip(*members.values(), strict=True), texts[1:], strict=True):
            value = values[0]
            if len(set(values)) > 1:
                entry = f"k[{columns.setdefault(values, len(columns))}]"
                value = f"((__typeof__({value}) *){entry})" if value.startswith("loop") else entry
            parts += [value, text]
        is_optimised = not are_long or any("for (" in text or "nk_gather" in text for text in texts)
        head = f"long job{kind}(frame *f, long task, char *own, const long *k)"
        source += block(f"static {'' if is_optimised else 'NK_UNOPTIMISED '}{head}", "".join(parts).split("\n"))
        for place, number in enumerate(members):
            entries = ", ".join(f"(long){each[place]}" for each in columns)
            calls[number] = f"{{job{kind}, {f'(const long[]){{{entries}}}' if columns else 'NULL'}}},"
    return [*source, *block("static const nk_job jobs[] =", (calls[number] for number in range(len(jobs)))), ";"]
