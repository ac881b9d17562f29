"""Runs code in a new Python process, which can import netkiln and the tests' modules."""

import os
import subprocess
import sys
from pathlib import Path

import netkiln as nk


def run(code, folder):
    paths = os.pathsep.join(map(str, [Path(nk.__file__).parents[1], Path(__file__).parent]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": paths}, "timeout": 600}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def in_a_fresh_process(code, folder):
    """What it prints."""
    done = run(code, folder)
    assert done.returncode == 0, done.stderr
    return done.stdout
