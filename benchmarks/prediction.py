"""Predicting from JPEG files on a CPU, beside DINOv2-small at 224 px in the fastest of the other runtimes."""

import http.client
import re
import subprocess
import sys
from contextlib import contextmanager
from statistics import median

from benchmarks import peers
from benchmarks.measuring import JCIL, Row, command, seconds, write_photos
from jcil import Model

COUNT, ROUNDS = 160, 3
OURS = {
    "The default (168 px)": [],
    "… with `model.precision=int8`": ["--config.model.precision=int8"],
    "The same network at 224 px": ["--config.data.image_size=224"],
}


def measure(scratch):
    classes, inbox = (
        write_photos(scratch / "classes", range(3), 5),
        write_photos(scratch / "in", [0], COUNT, (640, 480)),
    )
    files, models = sorted(inbox.rglob("*.jpg")), scratch / "peers"
    for number, flags in enumerate(OURS.values()):
        command("learn", scratch / str(number), classes, *flags)

    def peer(job):
        done = subprocess.run([sys.executable, peers.__file__, job, models, inbox], capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    peer("prepare")
    rates = {name: COUNT / float(peer(name)) for name in peers.RUNTIMES}
    fastest, ours = max(rates, key=rates.get), [Model.load(scratch / str(number)) for number in range(len(OURS))]
    for model in ours:
        model.predict(files[:8])
    rounds = [[float(peer(fastest)), *(seconds(each.predict, files) for each in ours)] for _ in range(ROUNDS)]
    best, *own = (COUNT / median(column) for column in zip(*rounds, strict=True))
    for what, rate in zip(OURS, own, strict=True):
        yield Row(what, f"{rate:.1f} images/s", f"{fastest} {best:.1f}", rate / best)
    for name in (name for name in rates if name != fastest):
        yield Row(
            "The default, against a slower one",
            f"{own[0]:.1f} images/s",
            f"{name} {rates[name]:.1f}",
            own[0] / rates[name],
        )

    body = files[0].read_bytes()
    with (
        _server(*JCIL, "serve", scratch / "0", "--port=0") as ours_served,
        _server("-m", "benchmarks.peer_server", scratch / "2", models) as theirs_served,
    ):
        turns = [
            [min(seconds(post, body) for _ in range(3)) for post in (ours_served, theirs_served)] for _ in range(15)
        ]
    mine, theirs = map(median, zip(*turns, strict=True))
    yield Row(
        "One image through `jcil serve`", f"{1e3 * mine:.0f} ms", f"ONNX Runtime {1e3 * theirs:.0f} ms", theirs / mine
    )


@contextmanager
def _server(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        connection = http.client.HTTPConnection(next(m[1] for x in process.stderr if (m := re.search(r"//(\S+)", x))))

        def post(body):
            connection.request("POST", "/predict", body)
            assert b"predictions" in connection.getresponse().read()

        try:
            yield post
        finally:
            process.terminate()
