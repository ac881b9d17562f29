"""Folders of images, IDX files and augmentation."""

import gzip
import io
import json
import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import netkiln as nk
from netkiln.data import images, preprocessing_from_config, sample, write_csv
from netkiln.data.pictures import frames
from netkiln.data.pictures.augmentation import Augmentation
from netkiln.errors import DataError, FileError, NetkilnWarning, OptionError, ShapeError, TooLargeError

ALL = (1, 0, 0)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def fill(folder, each=3):
    for colour in ("red", "blue"):
        for i in range(each):
            save(folder / colour / f"{i}.png", Image.new("RGB", (6, 4), colour))
    return folder


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "photos")


def by_name(data):
    return dict(zip(data.train.raw.names, data.train.x, strict=True))


def test_each_folder_is_a_class(folder):
    data = images(folder, split=ALL)
    assert (data.preprocessing.classes, data.input_shape, data.train.x.dtype) == (["blue", "red"], (4, 6, 3), "float32")
    np.testing.assert_array_equal(data.train.x[:, 0, 0], np.array([[0, 0, 1], [1, 0, 0]])[data.train.y])


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (9, 30), 51), "a.bmp", [0.2, 0.2, 0.2]),
        (Image.new("1", (3, 3), 1), "a.png", [1, 1, 1]),
        (Image.new("I;16", (5, 5), 13107), "a.png", [0.2, 0.2, 0.2]),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "a.png", [1, 1, 1]),
        (Image.new("RGB", (8, 8), "lime").convert("P"), "a.gif", [0, 1, 0]),
        (Image.new("CMYK", (80, 80), (255, 0, 0, 0)), "deeper/A.JPG", [0, 1, 1]),
    ],
)
def test_any_size_and_mode_keeps_its_colour(folder, image, name, colour):
    save(folder / "red" / name, image)
    pixels = by_name(images(folder, size=(5, 7), split=ALL))[f"red/{name}"]
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, (5, 7, 3)), atol=0.01)


def test_exif_rotation_is_applied(folder):
    upright = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    save(folder / "red" / "turned.png", Image.fromarray(np.rot90(upright)), exif=exif)
    np.testing.assert_allclose(by_name(images(folder, split=ALL))["red/turned.png"], upright / 255, atol=1e-6)


def test_stray_files_are_skipped_and_an_unreadable_image_is_named(folder):
    for name in ("notes.txt", "red/Thumbs.db", "red/._0.png", "red/broken.jpg"):
        (folder / name).write_text("not an image")
    save(folder / ".ipynb_checkpoints" / "0.png", Image.new("L", (2, 2)))
    with pytest.warns(NetkilnWarning, match=r"1 unreadable image: .*broken\.jpg"):
        data = images(folder, split=ALL)
    assert len(data.train) == 6
    assert "1 file of a type other than JPEG, PNG, BMP, GIF, TIFF, WEBP, PPM: 'notes.txt'." in repr(data)
    with pytest.raises(DataError, match=r"broken\.jpg"):
        data.preprocessing.encode_inputs(folder / "red" / "broken.jpg")


def test_train_and_test_folders_are_parts_and_not_classes(tmp_path):
    for part, each in (("train", 4), ("val", 2), ("test", 1)):
        fill(tmp_path / part, each)
    data = images(tmp_path)
    assert (len(data.train), len(data.validation), len(data.test)) == (8, 4, 2)
    assert len(images(tmp_path / "train", test=tmp_path / "val").test) == 4


def test_predictions_carry_file_names(folder):
    data = images(folder, split=ALL)
    preprocessing = preprocessing_from_config(json.loads(json.dumps(data.preprocessing.to_config())))
    raw = preprocessing.read(folder)
    outputs = preprocessing.encode_inputs(raw)[:, 0, 0, [2, 0]]
    write_csv(preprocessing.predictions(raw, outputs, probabilities=False, keep=[]), stream := io.StringIO())
    rows = [f"{colour}/{i}.png,{colour}" for colour in ("blue", "red") for i in range(3)]
    assert stream.getvalue().splitlines() == ["file,label", *rows]


def test_pixel_arrays_encode_as_files_do(folder):
    preprocessing = images(folder, split=ALL, channels=1).preprocessing
    red = np.full((1, 8, 8, 3), [255, 0, 0], np.uint8)
    for raw in (red, red / 255, Image.fromarray(red[0]), [folder / "red" / "0.png"]):
        np.testing.assert_allclose(preprocessing.encode_inputs(raw), np.full((1, 4, 6, 1), 0.299), atol=0.003)
    with pytest.raises(DataError, match="floats from 0 to 1"):
        preprocessing.encode_inputs(red * 1.0)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def test_idx_files_give_their_own_test_part(write, tmp_path):
    pixels, labels = np.random.default_rng(0).integers(0, 256, (30, 4, 5)), np.arange(30) % 2
    write(idx(pixels[:20]), "train-images.idx3-ubyte")
    write(idx(labels[:20]), "train-labels.idx1-ubyte")
    write(gzip.compress(idx(pixels[20:])), "t10k-images-idx3-ubyte.gz")
    write(gzip.compress(idx(labels[20:])), "t10k-labels-idx1-ubyte.gz")
    data = images(tmp_path)
    np.testing.assert_allclose(data.test.x, pixels[20:, :, :, None] / 255, rtol=1e-6)
    np.testing.assert_array_equal(data.test.y, labels[20:])
    assert len(data.train) + len(data.validation) == 20
    with pytest.raises(DataError, match="Name the one to predict: 't10k-images-idx3-ubyte"):
        data.preprocessing.read(tmp_path)
    write(idx(pixels[:20])[:-1], "train-images.idx3-ubyte")
    with pytest.raises(DataError, match="should hold 400 values, but has 399"):
        images(tmp_path)


def test_bad_folders_and_sizes_name_the_cause(folder, monkeypatch):
    with pytest.raises(FileError, match="absent"):
        images(folder / "absent")
    with pytest.raises(DataError, match="3 images and none in a folder"):
        images(folder / "red")
    with pytest.raises(TooLargeError, match="limit is 2,048"):
        images(folder, size=5000)
    with pytest.raises(OptionError, match="shift"):
        images(folder, shift=4)
    monkeypatch.setattr(frames, "MAX_FILE_PIXELS", 10)
    with pytest.raises(DataError, match="more pixels than the limit"):
        images(folder)


def test_augmentation_is_off_by_default_and_otherwise_seeded_and_pure(folder):
    assert not sample("digits").augments
    data = images(folder, split=ALL, flip=True, shift=0.2, rotate=20)
    x = np.random.default_rng(0).random((50, 4, 6, 3), np.float32)
    before, varied = x.copy(), data.augmented(x, 1)
    assert data.augments
    assert (varied.shape, varied.dtype) == (x.shape, x.dtype)
    np.testing.assert_array_equal(x, before)
    np.testing.assert_array_equal(varied, data.augmented(x, 1))
    assert not np.array_equal(varied, data.augmented(x, 2))


def test_flip_mirrors_about_half_of_the_images():
    x = np.random.default_rng(0).random((400, 3, 4, 1), np.float32)
    varied = Augmentation(flip=True).apply(x, 0)
    mirrored, same = ((varied == each).all(axis=(1, 2, 3)) for each in (x[:, :, ::-1], x))
    assert (mirrored ^ same).all()
    assert 160 < mirrored.sum() < 240


def test_shift_reaches_every_offset_within_its_share():
    x = np.zeros((500, 10, 20, 1), np.float32)
    x[:, 5, 10] = 1
    spots = np.argwhere(Augmentation(shift=0.1).apply(x, 0) == 1)
    assert len(spots) == 500
    assert {(y - 5, x - 10) for _, y, x, _ in spots} == {(y, x) for y in (-1, 0, 1) for x in range(-2, 3)}


def test_rotate_turns_about_the_centre_by_up_to_its_angle():
    x = np.zeros((200, 21, 31, 1), np.float32)
    x[:, 9:12, 22:25] = 1
    varied = Augmentation(rotate=30).apply(x, 0)[..., 0]
    down, across = np.mgrid[-10:11, -15:16]
    centres = (varied * (across + 1j * down)).sum(axis=(1, 2)) / varied.sum(axis=(1, 2))
    np.testing.assert_allclose(np.abs(centres), 8, atol=0.1)
    angles = np.angle(centres, deg=True)
    np.testing.assert_allclose([angles.min(), angles.max()], [-30, 30], atol=1.5)


def test_one_picture_of_another_size_is_not_taken_for_many_thin_ones(folder):
    known = images(folder, split=ALL).preprocessing
    for channels in (1, 3, 4):
        with pytest.raises(ShapeError, match=r"one image .* image\[None\]"):
            known.encode_inputs(np.zeros((20, 30, channels), np.uint8))
    assert len(known.encode_inputs(np.zeros((20, 30, 30), np.uint8))) == 20


def test_files_may_come_as_a_column_and_other_ways_get_advice(folder):
    data, files = images(folder, split=ALL), sorted(folder.glob("*/0.png"))
    np.testing.assert_array_equal(data.preprocessing.encode_inputs(pd.Series(files))[:], data.train.x[[0, 3]])
    with pytest.raises(ShapeError, match=r"generator\. Put several files in a list"):
        data.preprocessing.encode_inputs(each for each in files)
    model = nk.Sequential([nk.Flatten(), nk.Dense(2, activation="softmax")], device="numpy")
    model.fit(data, progress=False)
    with pytest.raises(DataError, match=r"targets are missing.*test="):
        model.evaluate(folder)
