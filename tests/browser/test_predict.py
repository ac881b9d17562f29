"""Predict in the page: the pad, dropped pictures, the prompt and the samples. test_app.py works the form."""

import base64

import numpy as np

import netkiln as nk
from browser.lab_driver import expect
from every_kind import KINDS
from widgets.pen import DIGITS

DROP = """async (target, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, coded] of files) {
        dataTransfer.items.add(new File([Uint8Array.from(atob(coded), (each) => each.charCodeAt(0))], name));
    }
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def predict_with(lab, model, name):
    model.save(lab.folder / name)
    lab.type("File", name, lab.screen.locator(".nk-data"))
    lab.button("Predict").click()
    return lab.screen.locator(".nk-predict")


def trained(data, *layers, epochs=1):
    model = nk.Sequential(layers, device="numpy", seed=0)
    model.fit(data, epochs=epochs, optimizer=nk.Adam(0.02), batch_size=128, progress=False)
    return model


def drop(pane, *paths):
    pane.evaluate(DROP, [(each.name, base64.b64encode(each.read_bytes()).decode()) for each in paths])


def test_each_kind_of_model_is_tried_in_its_own_way(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.choose("Device", "numpy")
    layers = nk.Flatten(), nk.Dense(32, activation="relu"), nk.Dense(10, activation="softmax")
    pane = predict_with(lab, trained(nk.data.sample("digits"), *layers, epochs=12), "digits.h5")
    for digit in (4, 2):
        expect(pane).to_contain_text("Draw a digit")
        pad = pane.get_by_label("Drawing pad").bounding_box()
        for stroke in DIGITS[digit]:
            for number, point in enumerate(np.array(stroke) / 2 + [pad["x"], pad["y"]]):
                lab.page.mouse.move(*point)
                if number == 0:
                    lab.page.mouse.down()
            lab.page.mouse.up()
        expect(pane.locator(".nk-verdict b")).to_have_text(str(digit))
        lab.button("Clear", pane).click()

    masks, pictures = KINDS["masks"](), [tmp_path / f"pictures/images/{i}.png" for i in range(2)]
    lab.button("Pictures", pane).click()
    expect(pane).to_contain_text("Drop pictures")
    drop(pane, *pictures)
    expect(pane.locator("figcaption")).to_have_text(["0.png", "Saliency", "1.png", "Saliency"])
    predict_with(lab, trained(masks, nk.Conv2D(2, 1, activation="softmax")), "masks.h5")
    expect(pane).to_contain_text("Predicts a mask")
    drop(pane, pictures[0])
    expect(pane.locator("figcaption")).to_have_text(["0.png", "With its mask"])

    writer = trained(KINDS["text"](), nk.Embedding(4, 2), nk.Flatten(), nk.Dense(4, activation="softmax"))
    predict_with(lab, writer, "text.h5")
    lab.field("Prompt", pane).press_sequentially("abc a")  # keys that the notebook would take as commands
    lab.field("Temperature slider", pane).fill("0")
    lab.button("Generate", pane).click()
    expect(pane.locator(".nk-passage")).to_have_text(writer.generate("abc a", length=300, temperature=0))

    coding = nk.Flatten(), nk.LatentSampling(2), nk.Dense(64)
    predict_with(lab, trained(nk.data.autoencoding(nk.data.sample("digits")), *coding), "vae.h5")
    lab.button("Samples", pane).click()
    expect(pane.locator(".nk-answering img")).to_have_count(40)
    before = (own := pane.locator(".nk-asking img")).get_attribute("src")
    lab.field("code 1 slider", pane).fill("2")
    expect(own).not_to_have_attribute("src", before)
