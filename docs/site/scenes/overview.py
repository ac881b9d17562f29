"""The README's animation, and the pictures on the screen's own Examples tab."""

from PIL import Image, ImageOps

from camera import PICTURES, scene
from netkiln_widgets.panes import gallery

MOST_BYTES = 1_500_000
WINDOW = {"width": 1240, "height": 800}
EPOCHS = (10, 40, 70, 100, 130, 170, 220, 300, 450, 1000)  # of the runs between the animation's frames
# For a template, the tab and the plot that show its result best. The others have the one beside the loss.
PLOTS = {"Table": ("Predictions", "Boundary in a slice"), "Transformer": ("Inside", "Attention"), "Online": ("Online",)}


def still(lab, *parts):
    lab.page.evaluate("document.activeElement.blur()")
    return lab.picture(*parts)


@scene("examples")
def examples(lab):
    lab.begin(**WINDOW)
    for job in gallery.JOBS:
        lab.open_example(job.title)
        lab.train("Online" if job.template == "Online" else "Train")
        lab.open_plot(*PLOTS.get(job.template, ("Loss",)))
        still(lab)  # so that the figures are those of this plot
        figure = lab.part(".nk-open-plot .nk-figure" if job.template in PLOTS else ".nk-beside .nk-figure")
        part = figure.nth(2 if job.template == "Transformer" else 0).locator(".nk-canvas, .nk-gallery")
        if job.template in ("Text", "Image"):  # whose data says more than any plot
            figure = part = lab.part(".nk-glance")
        if job.template in ("Text", "Image", "Table", "Online"):  # which have another shape than the card
            figure.first.evaluate("(each) => (each.style.cssText = 'flex: none; width: 296px; height: 222px')")
        made = ImageOps.pad(still(lab, part), (296, 222), color="white")
        figure.first.evaluate("(each) => (each.style.cssText = '')")
        made.save(gallery.PICTURES / f"{job.template.lower()}.webp", quality=80)


@scene("animation")
def animation(lab):
    """A frame follows each of several short runs, so the animation is the same however fast the computer is."""
    lab.begin(**WINDOW)
    frames, done = [(still(lab), 1200)], 0
    for epochs in EPOCHS:
        lab.type("Epochs", epochs)
        lab.train(ending=f"Finished after {(done := done + epochs):,} epochs")
        frames.append((still(lab), 400 if epochs != EPOCHS[-1] else 1500))
    lab.open_tab("Examples")
    frames.append((still(lab), 2000))
    lab.open_example("U-Net")
    frames.append((still(lab), 1000))
    for done in (4, 8, 12, 16):
        lab.type("Epochs", 4)
        lab.train(ending=f"Finished after {done} epochs")
        frames.append((still(lab), 700 if done < 16 else 2500))
    first, *others = (each.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE) for each, _ in frames)
    path = PICTURES / "workbench.gif"
    first.save(path, save_all=True, append_images=others, duration=[ms for _, ms in frames], loop=0, optimize=True)
    assert path.stat().st_size < MOST_BYTES, f"{path} has grown to {path.stat().st_size:,} bytes."
