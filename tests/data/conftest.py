import warnings

import pytest

from netkiln.errors import NetkilnWarning


@pytest.fixture(autouse=True)
def _no_unexpected_doubts(request):
    """A test that expects a warning says so; in any other, one is a failure."""
    with warnings.catch_warnings():
        if not request.node.get_closest_marker("filterwarnings"):
            warnings.simplefilter("error", NetkilnWarning)
        yield


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes exactly as given, and returns the path."""

    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
