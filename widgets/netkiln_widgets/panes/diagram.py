"""The diagram of the experiment's network: what it shows, and what its clicks and keys do."""

from typing import Any

from netkiln.diagram.scene import Arrow, Scene, Sketch, Tile
from netkiln.errors import StateError
from netkiln.layers import LAYERS
from netkiln.network.outline import outline_calls
from netkiln.registry import Exact
from netkiln_widgets.controls.forms import summary_of
from netkiln_widgets.panes.diagram_edits import DiagramEdits, abilities
from netkiln_widgets.panes.menu import families_for
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.plots import PlotsPane
from netkiln_widgets.panes.stack import StackPane
from netkiln_widgets.plots.diagram import DiagramPanel, Showing
from netkiln_widgets.sources.named import arrays_on_offer
from netkiln_widgets.state.experiment import Experiment, Setup
from netkiln_widgets.state.nesting import Place, every_layer
from netkiln_widgets.state.recurrence import can_learn_online

JOINS = ("Concatenate", "Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Dot")


class DiagramPane(Pane):
    """It is refreshed after `stack` and `plots`, whose fix and whose subject it shows."""

    def __init__(self, experiment: Experiment, stack: StackPane, plots: PlotsPane) -> None:
        super().__init__(experiment)
        self._stack, self._plots = stack, plots
        self.widget = self.panel = DiagramPanel()
        self.panel.on_msg(lambda _, message, __: self._hear(**message))
        self.scene: Scene | None = None
        self._parts: dict[str, Tile | Arrow] = {}
        self._abilities: dict[str, list[str]] = {}
        self._made_from: tuple[object, ...] = ()
        self._opened: dict[str, bool] = {}
        self._view = self._selected = self._cell = ""
        self._made: Place | None = None
        self._moves = 0  # counts the selections that did not come from the page
        self._revision = 0  # counts the networks, so that a late click cannot edit another

    def refresh(self) -> None:
        setup = self.experiment.setup
        made_from = (setup.design, setup.loaded, setup.model and setup.model._built, setup.faults)
        if self.scene is None or made_from != self._made_from:
            sketch, before = _sketch(setup), self.scene
            if not before or _structure(before.sketch) != _structure(sketch):
                self._opened, self._revision = {}, self._revision + 1
                self._selected = (
                    self._selected
                    if self._made is None and before and len(sketch.outlines) >= len(before.sketch.outlines)
                    else ""
                )
            self._made_from = made_from
            self._lay(sketch)
        assert self.scene
        options = setup.options
        learns = bool(setup.model and can_learn_online(setup.model))
        method, truncate = (options.learner, options.truncate) if learns else ("bptt", None)
        fix = self._stack.offered_fix
        problem = next((each.error for each in self.scene.boxes if each.error), setup.faults.network)
        state = {"selected": self._selected, "moves": self._moves, "problem": problem, "fix": fix.label if fix else ""}
        facts = {"revision": self._revision, "can": self._abilities, "order": [*self._parts]}
        self.panel.show(
            Showing(self.scene, self._plots.panel.subject, self._view, self._cell, method, truncate, facts), state
        )

    def _lay(self, sketch: Sketch) -> None:
        self.scene = scene = Scene(sketch, dict(self._opened))
        into: dict[Tile, list[Tile | Arrow]] = {box: [] for box in scene.boxes}
        for arrow in scene.arrows.values():
            into[arrow.target].append(arrow)
        self._parts = {each.key: each for box, arrows in into.items() for each in (*arrows, box)}
        self._abilities = {key: abilities(scene, each) + _folding(each) for key, each in self._parts.items()}
        made = [box.key for box in scene.boxes if self._made and box.place == self._made and box.has_card]
        self._made, self._moves = None, self._moves + 1
        self._select(made[0] if made else self._selected)

    def _select(self, key: str) -> None:
        part = self._parts.get(key)
        self._selected = key if part else ""
        self._cell = part.name if isinstance(part, Tile) else self._cell
        if (place := part.place if isinstance(part, Tile) else None) != self._stack.selected:
            self._stack.select(place)
            self._stack.refresh()

    def _hear(self, do: str, **given: Any) -> None:
        if do in ("room", "save"):  # which change nothing, and so must not clear a message
            self.panel.hear(do, **given)
        else:
            self.experiment.attempt(self.act, do, **given)

    def act(self, do: str, key: str = "", revision: int | None = None, **given: Any) -> None:
        """What the page asks for. `key` is that of a box or an arrow."""
        if do == "view":
            self._view = given["name"]
        elif do == "fix":
            self._stack.apply_fix()
        elif do == "select":
            self._select(key)
        elif revision not in (None, self._revision) or key not in self._parts:
            raise StateError("The network has changed since that was chosen. Choose it again.")
        elif do == "fold":
            self._fold(self._parts[key])
        elif do == "ask":
            self.panel.send({"do": "ask", **given, **self._choices(self._parts[key], given["edit"])})
        elif do in self._abilities[key]:
            self._edit(do, self._parts[key], **given)

    def _fold(self, box: Any) -> None:
        assert self.scene
        is_folded = "unfold" in _folding(box)
        self._opened[box.fold] = is_folded
        self._selected = box.fold.replace("from", "") if is_folded else box.fold
        self._lay(self.scene.sketch)

    def _choices(self, part: Tile | Arrow, edit: str) -> dict[str, Any]:
        """For the dialog of an edit."""
        assert self.scene
        if edit == "insert":
            shape = part.shape if isinstance(part, Arrow) else part.outline.output_shape
            families = families_for([shape] if shape else [])
        elif edit == "join":
            families = {"": [LAYERS[each] for each in JOINS]}
        else:
            sketch = self.scene.sketch
            taken = {*sketch.outputs, *(each.name for each in sketch.plan.inputs), *self.experiment.setup.ends()}
            arrays = [each for each in arrays_on_offer(self.experiment.setup.source) if each not in taken]
            spare = next(name for n in range(2, len(taken) + 3) if (name := f"{edit}_{n}") not in taken)
            name = part.name if edit == "rename" and isinstance(part, Tile) else [*arrays, spare][0]
            has_shape = edit == "input" or (edit == "rename" and isinstance(part, Tile) and part.kind == "input")
            return {"name": name, "arrays": arrays, "has_shape": has_shape}
        return {"families": [[name, [[x.__name__, summary_of(x)] for x in each]] for name, each in families.items()]}

    def _edit(self, do: str, part: Any, layer: str = "", other: str = "", name: str = "", shape: str = "") -> None:
        edits, name = DiagramEdits(self.experiment), name.strip()
        if do == "insert":
            edits.insert(part, LAYERS[layer])
        elif do == "join":
            if "join" not in self._abilities.get(other, ()):
                raise StateError("Only inputs and layers that are in no block can be joined. Choose one of those.")
            edits.join(part, self._parts[other], LAYERS[Exact(layer)])  # type: ignore[arg-type]
        elif do == "input":
            edits.add_input(part, name, shape)
        elif do == "output":
            edits.add_output(part, name)
        elif do == "rename":
            edits.rename(part, name, shape)
        else:
            edits.remove(part)
            self._selected = ""
        self._made = edits.made


def _sketch(setup: Setup) -> Sketch:
    model, design = setup.model, setup.design
    known = setup.data.preprocessing if setup.data else model.preprocessing if model else None
    if model and model._built:
        return Sketch.of(model._built.network, known, setup.faults.mismatch)
    plan = design.for_input(shape) if (shape := setup.input_shape) else design.architecture
    return Sketch(plan, outline_calls(plan), design.ports.outputs if design.ports else ["output"], known)


def _structure(sketch: Sketch) -> object:
    return sketch.plan.whole_wiring, [type(each) for _, each in every_layer(sketch.plan.layers)]


def _folding(part: Tile | Arrow) -> list[str]:
    if isinstance(part, Arrow) or not part.fold:
        return []
    return ["unfold" if part.fold == part.key and part.kind != "end" else "fold"]
