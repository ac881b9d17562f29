"""Which device a model is on, and why."""

from netkiln.devices import auto_reason, choose, warn_if_slow
from netkiln.devices.base import Device
from netkiln.network.network import Network, Sizes
from netkiln.running.placing import placed
from netkiln.running.state import State


class Placement:
    """A device that was asked for by name stays. "auto" chooses again as more is known of the work."""

    def __init__(self, asked: str, network: Network | None = None, rows: int | None = None) -> None:
        self.is_auto = asked == "auto"
        self.device, self._work = placed(network, rows) if self.is_auto else (choose(asked), None)

    @property
    def reason(self) -> str:
        return auto_reason(self._work) if self.is_auto else f"{self.device.name} was asked for by name."

    def device_for(self, network: Network, rows: int | None) -> Device:
        """For a state that is about to be made."""
        if self.is_auto:
            self.device, self._work = placed(network, rows)
        return self.device

    def move(self, state: State, rows: int, sizes: Sizes) -> None:
        """Moves the state, if "auto" has another device for batches of these sizes."""
        if self.is_auto:
            chosen, work = placed(state.network, rows, sizes)
            if work and chosen is not state.device:
                state.move(chosen)
            self.device, self._work = state.device, work

    def warn_if_slow(self, stacklevel: int) -> None:
        if self.is_auto:
            warn_if_slow(self.device, stacklevel + 1)
