"""The layer by which a network asks a table for its texts."""

from typing import Self

from netkiln.data.dataset import Dataset
from netkiln.graph import Tensor
from netkiln.layers.base import LAYERS, Context, Layer


@LAYERS.add
class BagOfWords(Layer):
    """Takes in a table's columns of free text, each as a bag of words.

    Put it first. It has no weights: it has the table's rows end in one feature for each common term of the training
    rows, which is a word, a pair of words or a part of a word. The model keeps the list of terms. A feature is the
    term's TF-IDF weight, so a rare term counts more than one that most texts have.

    Words are put in lower case, and their parts have 3 to 5 letters. Each punctuation mark, emoji, and Chinese,
    Japanese or Korean character counts as a word. `model.preprocessing.input_names` lists the terms. A model with this
    layer cannot be exported to ONNX.

    Equation:
        rarity = 1 + log((1 + texts) / (1 + texts that have the term))
        weight = (1 + log(count)) × rarity, or 0 if the text lacks the term
        a text's words and pairs are then scaled to a length of 1, and so are its parts of words

    Shapes:
        A row of the table to (other features + terms,).

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"review": ["a good film", "a bad film"] * 10, "liked": ["yes", "no"] * 10})
        >>> data = nk.data.table(table, target="liked", kinds={"review": "text"})
        >>> model = nk.Sequential([nk.BagOfWords(), nk.Dense(2, activation="softmax")], seed=0)
        >>> history = model.fit(data, epochs=10, optimizer=nk.Adam(0.1), progress=False)
        >>> model.predict(["very good", "so bad"])["liked"].tolist()
        ['yes', 'no']
    """

    family = "Basic"

    def _suited(self, data: Dataset) -> tuple[Self, Dataset]:
        from netkiln.data.tables.texts import with_texts

        return self, with_texts(data, None, "BagOfWords")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return x
