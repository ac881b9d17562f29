"""Folders of sound files."""

import numpy as np
import pytest
import soundfile

import netkiln as nk
from netkiln.data import read_table, sounds
from netkiln.data.audio.spectrogram import log_mel
from netkiln.errors import DataError, NetkilnWarning

ALL = (1, 0, 0)


def tone(hertz, rate=8000, seconds=0.2):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.fixture
def folder(tmp_path):
    for name, hertz in (("low", 300), ("high", 2000)):
        (tmp_path / "tones" / name).mkdir(parents=True)
        for i in range(7):
            soundfile.write(tmp_path / "tones" / name / f"{i}.wav", tone(hertz + 10 * i), 8000)
    return tmp_path / "tones"


def test_a_tone_is_loudest_in_the_band_of_its_pitch_and_a_tenth_of_it_20_db_less():
    mel = 2595 * np.log10(1 + np.array([1000, 4000]) / 700)
    loud, quiet = (log_mel(tone(1000) * gain, 8000, 40)[10] for gain in (1, 0.1))
    assert loud.argmax() == round(41 * mel[0] / mel[1]) - 1
    assert loud.max() - quiet.max() == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8000, 1),
        ("a.wav", "PCM_24", 44100, 2),
        ("a.WAV", "ULAW", 8000, 1),
        ("a.flac", None, 16000, 1),
    ],
)
def test_a_sound_reads_the_same_however_it_is_saved(folder, name, subtype, rate, channels):
    soundfile.write(folder / "high" / name, np.tile(tone(300, rate, 0.1)[:, None], channels), rate, subtype)
    data = sounds(folder, bands=0, split=ALL)
    wave = data.preprocessing.scaling.undo(data.train.x[7])[:, 0]
    np.testing.assert_allclose(wave[20:780], tone(300)[20:780], atol=0.02)
    np.testing.assert_allclose(wave[800:], np.zeros(800), atol=1e-6)


def test_a_model_learns_the_classes_and_predicts_files_after_loading(folder):
    data = sounds(folder, test=folder)
    model = nk.Sequential([nk.GlobalAvgPool1D(), nk.Dense(2, activation="softmax")], seed=0, device="numpy")
    model.fit(data, epochs=5, optimizer=nk.Adam(0.1), progress=False)
    assert (data.input_shape, model.evaluate(data)["accuracy"]) == ((20, 40), 1)
    model.save(folder.parent / "model.nk.h5")
    loaded = nk.load(folder.parent / "model.nk.h5", device="numpy")
    assert loaded.predict(folder)["label"].to_dict() == {f"{x}/{i}.wav": x for x in ("high", "low") for i in range(7)}
    assert loaded.predict([tone(310), tone(2020, seconds=0.3)]).argmax(axis=1).tolist() == [1, 0]


def test_faults_are_named(folder):
    (folder / "low" / "bad.wav").write_text("not a sound")
    with pytest.warns(NetkilnWarning, match=r"1 unreadable sound: .*bad\.wav"):
        data = sounds(folder)
    soundfile.write(long := folder.parent / "long.wav", tone(300, seconds=1), 8000)
    with pytest.warns(NetkilnWarning, match=r"Only the first 0\.2 s are used of 1 sound"):
        data.preprocessing.encode_inputs(long)
    with pytest.raises(DataError, match=r"Cannot read the sound .*bad\.wav"):
        data.preprocessing.encode_inputs(folder / "low" / "bad.wav")
    for load in (lambda: read_table(long), lambda: nk.data.arrays(folder)):
        with pytest.raises(DataError, match=r"data\.sounds"):
            load()


def test_one_stereo_sound_is_not_taken_for_many_short_ones(folder):
    known, stereo = sounds(folder, split=ALL).preprocessing, np.column_stack([tone(300), tone(300)])
    with pytest.raises(nk.NetkilnError, match=r"\[sound\.mean\(axis=1\)\]"):
        known.encode_inputs(stereo)
    assert len(known.encode_inputs([stereo.mean(axis=1)])) == 1
