"""`nk.auto` and `nk.template`. The recipes are imported when they are first used, since they need pandas."""

import secrets
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.devices import choose
from netkiln.errors import OptionError, unknown, warn
from netkiln.keras_hints import not_a_dataset
from netkiln.model.model import Model
from netkiln.network.first_values import SEED
from netkiln.options import Option
from netkiln.recipes.recipe import Recipe

if TYPE_CHECKING:
    from netkiln.recipes.trainer import Trainer

EFFORT = Option("effort", "number", above=0, maximum=100)


@advising
def auto(
    data: Dataset,
    *,
    seed: int | None = 0,
    effort: float = 1,
    pretrained: bool = True,
    device: str = "auto",
    progress: bool = True,
) -> Model:
    """Chooses a network for the data, trains it, and says what it chose and why.

    It has a method of its own for tables, photos, free text and series. For other data, such as sounds, it trains
    the template that `nk.template` gives. It never sees the test part, so `model.evaluate(data)` is a fair score. Its
    last fit may learn from the validation rows too, and netkiln then warns if you validate on those again.

    Ctrl-C ends it early, and it returns the best model so far, with a warning. If no epoch has finished yet, there is
    no model, and the interrupt is raised as usual.

    Args:
        data: A dataset from one of the loaders in `nk.data`.
        seed: The same seed, data and device give the same weights. None draws a seed.
        effort: Scales the amount of training. Use 0.25 for a quick look, and 4 when the last bit of accuracy counts.
            From 2 on, it also tries to fine-tune a pretrained network. Above 0 and at most 100.
        pretrained: Whether it may download and use a pretrained network, for photos or text.
        device: Where it trains: `"auto"`, or a name from `nk.devices()`, such as `"cpu"` or `"cuda"`.
        progress: Whether to print the reasons and to show each fit. In a notebook, each fit draws live plots.

    Returns:
        An ordinary trained model. The reasons are in `model.notes["auto"]["reasons"]`, and are saved with it.

    Example:
        >>> data = nk.data.sample("penguins")
        >>> model = nk.auto(data, effort=0.1, progress=False)
        >>> model.evaluate(data)["accuracy"] > 0.9
        True
    """
    from netkiln.recipes.kinds import procedure_for

    data = checked_data(data, "auto")
    trainer = new_trainer(seed=seed, effort=effort, pretrained=pretrained, device=device, progress=progress)
    try:
        return trainer.follow(procedure_for(data), data)
    except KeyboardInterrupt:
        if (model := trainer.best_so_far(data)) is None:
            raise
    warn("nk.auto was interrupted, and returns the best model that it had so far.")
    return model


def new_trainer(*, seed: Any, effort: Any, pretrained: Any, device: str, progress: Any) -> "Trainer":
    from netkiln.recipes.trainer import Trainer

    choose(device)
    if isinstance(pretrained, str):
        raise OptionError(
            f"auto, option pretrained: it must be True or False, but is {pretrained!r}. To choose the network, start "
            "your own nk.Sequential with nk.pretrained(name)."
        )
    return Trainer(
        seed=secrets.randbits(32) if seed is None else SEED.check(seed, "auto"),
        effort=EFFORT.check(effort, "auto"),
        pretrained=Option("pretrained", "flag").check(pretrained, "auto"),
        device=device,
        progress=bool(progress),
    )


@advising
def template(data: Dataset, name: str | None = None) -> Recipe:
    """Gives the small network and the training settings that the screen starts from for this data.

    Use it for a quick first model, or as the start of a network of your own. The templates are:

    - "Table": two dense layers of 32.
    - "Image": a convolution and a pooling for each halving of the picture's side, down to 8 pixels.
    - "U-Net", for images with masks: up to three levels of convolutions, each beside a copy at half the size.
    - "Sound": two convolutions along the spectrogram, and then the largest value of each filter.
    - "Sequence": an LSTM of 32, with a learning rate of 0.01.
    - "Text": an embedding of 16 and an LSTM of 64, which predict the next character.
    - "Transformer": two blocks with four heads, over characters, steps or the patches of an image. On the screen,
      a text then gets a target at every step.
    - "Forecast": exponential smoothing with one dense layer of 64, at a rate of 0.001. A short series gets smoothing
      alone, for 8 epochs. One long series with no trend gets an LSTM of 32, if it has no season of the calendar or
      only its next step is wanted. Those two have a rate of 0.01.
    - "Online": an LSTM of 12 that learns by RTRL. A longer series updates less often, down to every 8 steps.
    - "Autoencoder": dense layers through a layer named "code", as wide as the square root of the input's size, up
      to 32.
    - "VAE": dense layers of 128 and 64 on each side of a `nk.LatentSampling` of 2, or of 8 for rows of over 100
      numbers.
    - "GAN", for pictures of up to 3,072 numbers: a generator and a critic, each with two dense layers of 128, trained
      by `nk.GANStep` for 20,000 updates at a rate of 0.0005.

    Where no rate is given above, it is 0.003. All but Online, GAN and smoothing alone stop early, after about 500
    updates with no gain, which is from 3 to 50 epochs; U-Net waits for 15 epochs. "Spirals", "Unitary RNN", "Neural
    Turing Machine" and "Adaptive computation" each suit only a sample of their own.

    Args:
        data: A dataset from one of the loaders in `nk.data`.
        name: The template's name. By default, the first that suits the data.

    Returns:
        A `Recipe`, which is not trained yet. Print it to see its layers and settings, and call its `fit` to train it.

    Example:
        >>> nk.template(nk.data.sample("penguins"))
        Table, for penguins
          Dense(32, activation='relu')
          Dense(32, activation='relu')
          Dense(3, activation='softmax')
          Adam(learning_rate=0.003) on batches of 32, for 500 epochs, or until 50 bring no gain
    """
    from netkiln.recipes.templates import TEMPLATES, sample_of, template_for

    sample = sample_of(checked_data(data, "template"))
    if name is None:
        return template_for(data, sample).recipe(data)
    by_name = {each.name.lower(): each for each in TEMPLATES}
    if (chosen := by_name.get(str(name).lower())) is None:
        raise OptionError(unknown("template", name, [each.name for each in TEMPLATES]))
    if not chosen.fits(data, sample):
        fitting = ", ".join(each.name for each in TEMPLATES if each.fits(data, sample))
        raise OptionError(f"The {chosen.name} template does not suit {data.name}. Those that do are: {fitting}.")
    return chosen.recipe(data)


def checked_data(data: Any, owner: str) -> Dataset:
    if not isinstance(data, Dataset):
        raise not_a_dataset(owner, data)
    return data
