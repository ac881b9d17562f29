"""`netkiln app`, as the colleague sees it."""

import os
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pandas as pd
import psutil
import pytest

import netkiln as nk
from browser.lab_driver import PATIENCE_SECONDS, SLOW_PAGE, SOURCES, expect, wait_until

# Asks the page's own kernel to write a file, and then for something that is allowed, whose answer comes after.
TRY_CODE = """(code) => new Promise((done) => {
    const { kernelId } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
    const socket = new WebSocket(`ws://${location.host}/api/kernels/${kernelId}/channels?session_id=test`);
    const send = (msg_type, content) => socket.send(JSON.stringify({
        header: { msg_id: msg_type, msg_type, session: "test", username: "", version: "5.3" },
        parent_header: {}, metadata: {}, channel: "shell", content,
    }));
    socket.onopen = () => [send("execute_request", { code, silent: false }), send("comm_info_request", {})];
    socket.onmessage = ({ data }) => JSON.parse(data).channel === "shell" && done(JSON.parse(data).msg_type);
})"""

# The command, while another program takes its port just after it has found it free.
OVERTAKEN = """import socket, sys
from netkiln.cli import main
from voila.app import Voila
def listen(app, listen=Voila.listen):
    with socket.create_server((app.ip, app.port)):
        listen(app)
Voila.listen = listen
sys.exit(main(sys.argv[1:]))"""

OWN = "import netkiln as nk\n@nk.register\ndef unchanged(x):\n    return 1 * x\n"


@pytest.fixture
def app(tmp_path, forget):
    """The model, the server's process and its address. The folder has settings that would open Voilà wider."""
    (tmp_path / "own.py").write_text(OWN)
    exec(OWN, {"__name__": "own"})
    model = nk.Sequential([nk.Activation("unchanged"), nk.Dense(3, activation="softmax")], device="numpy", seed=0)
    model.fit(nk.data.sample("penguins"), epochs=5, optimizer=nk.Adam(0.05), progress=False)
    model.save(path := tmp_path / "Łódź's penguins.h5")
    (tmp_path / "voila.json").write_text('{"Voila": {"token": ""}}')
    (tmp_path / "private.png").write_text("private")
    command = [sys.executable, "-c", OVERTAKEN, "app", path.name, "--no-browser", "--device", "numpy"]
    command += ["--definitions", "own.py"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, SOURCES)), "IPYTHONDIR": str(tmp_path / "ip")}
    with (log := tmp_path / "app.log").open("w") as output:
        process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=output, stderr=output)

    def printed_url():
        assert process.poll() is None, log.read_text("utf-8")
        return re.search(r"http://127\.0\.0\.1:\d+/\?token=\w+(?=\s)", log.read_text("utf-8"))

    try:
        yield model, psutil.Process(process.pid), wait_until(printed_url, "the app's address")[0]
    finally:
        process.terminate()
        process.wait(PATIENCE_SECONDS)


def fetched(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers)) as answer:
            return answer.url
    except urllib.error.HTTPError as error:
        return error.code


def test_a_colleague_tries_the_form_and_downloads_predictions_and_can_do_no_more(served, app, tmp_path):
    (model, server, url), complaints = app, []
    home, _, token = url.partition("?")
    page = served[0].new_page()
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("console", lambda line: line.type == "error" and line.text != SLOW_PAGE and complaints.append(line.text))
    page.on("request", lambda request: request.url.startswith((home, "blob:", "data:")) or complaints.append(request))
    page.goto(url)
    expect(page.locator(".nk-app .nk-heading")).to_have_text("Łódź's penguins.h5")
    for label, value in {"flipper_length_mm": "228", "bill_depth_mm": "14", "body_mass_g": "5800"}.items():
        page.get_by_label(f"{label} slider").fill(value)
    expect(page.locator(".nk-verdict b")).to_have_text("Gentoo")
    expect(page.locator(".nk-answering")).to_contain_text("probability of Gentoo")

    page.get_by_role("button", name="File", exact=True).click()
    nk.data.sample("penguins").test.raw.to_csv(tmp_path / "new.csv", index=False)
    page.locator(".nk-predicting input[type=file]").set_input_files(tmp_path / "new.csv")
    page.get_by_title("The next page").click()
    expect(page.locator(".nk-predicting")).to_contain_text("Rows 31 to 52 of 52")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert pd.read_csv(download.value.path())["species"].tolist() == [*model.predict(tmp_path / "new.csv")["species"]]
    assert complaints == []

    assert page.evaluate(TRY_CODE, f"open({str(tmp_path / 'ran')!r}, 'w')") == "comm_info_reply"
    assert not (tmp_path / "ran").exists()
    assert "/login" in fetched(home)
    assert fetched(url, Host="other.invalid") == 403
    for path in ("voila/files/private.png", "voila/files/app.ipynb", "private.png", "api/contents"):
        assert fetched(f"{home}{path}?{token}") in (403, 404), path
    family = [server, *server.children(recursive=True)]
    assert {x.laddr.ip for each in family for x in each.net_connections() if x.status == "LISTEN"} == {"127.0.0.1"}
    page.close()
