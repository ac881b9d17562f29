"""The panel that docks beside a notebook, and shows whatever is training or was shown last in this kernel."""

import threading
import time
import weakref

from netkiln.model.streams import Stream
from netkiln_widgets.controls.elements import counted, styled
from netkiln_widgets.plots.live import PlotPanel
from netkiln_widgets.state.stream_record import StreamRecord
from netkiln_widgets.state.subject import Subject

IDLE_SECONDS = 0.5  # after which a stream counts as resting

_panel: PlotPanel | None = None
_latest: Subject | None = None
_streams: weakref.WeakKeyDictionary[Stream, Subject] = weakref.WeakKeyDictionary()
_used_at: dict[Subject, float] = {}  # of the streams that are live
_guard = threading.Lock()


def panel() -> PlotPanel:
    """It fills its parent's height. Every call gives the same widget, since each holds a copy of BokehJS."""
    global _panel
    if _panel is None or _panel.comm is None:
        _panel = styled(PlotPanel(with_status=True), "docked")
        _panel.show(_latest)
    return _panel


def follow(subject: Subject | None, *, instead_of: Subject | None = None) -> None:
    """Turns to `subject`; or, with `instead_of`, only if that is the one it is on."""
    global _latest
    if instead_of is None or instead_of is _latest:
        _latest = subject
        if _panel is not None and _panel.comm is not None:
            _panel.show(subject)


def watcher_of(stream: Stream) -> StreamRecord | None:
    """For a stream that has just been used. The panel turns to it, unless it shows something that is still at work."""
    if _panel is None or _panel.comm is None:
        return None
    if (subject := _streams.get(stream)) is None:
        subject = _streams[stream] = Subject(stream.model, stream=StreamRecord(stream))
    with _guard:
        wakes, _used_at[subject] = subject not in _used_at, time.monotonic()
        subject.live = subject.blocked = True
    if wakes:
        threading.Thread(target=_attend, args=[subject, stream.method], name="netkiln-stream", daemon=True).start()
    return subject.stream


def _attend(subject: Subject, method: str) -> None:
    """On a thread of its own, so that no step waits for a drawing."""
    assert subject.stream
    is_live = True
    while is_live:
        with _guard:
            if not (is_live := time.monotonic() - _used_at[subject] < IDLE_SECONDS):
                subject.live = subject.blocked = False
                del _used_at[subject]
        subject.status = f"A stream by {method}: {counted(subject.stream.steps, 'step')} with a target."
        follow(subject, instead_of=subject if _latest and _latest.live else None)
        time.sleep(is_live * IDLE_SECONDS / 2)
