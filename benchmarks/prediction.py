"""The default model over a folder of JPEG files, beside the same backbone in eager PyTorch."""

from pathlib import Path
from statistics import median

import jax

from benchmarks.measuring import Row, command, process, seconds, write_photos
from jcil import Learner


def measure(scratch):
    count, model, record = 120 if jax.default_backend() == "cpu" else 5000, scratch / "model", scratch / "seconds.txt"
    command("learn", model, write_photos(scratch / "classes", range(3), 5))
    inbox = write_photos(scratch / "inbox", [0], count, (640, 480), seed=1)
    learner, files, rounds = Learner.load(model), sorted(inbox.rglob("*.jpg")), []
    learner.predict(files[:1])
    for _ in range(3):
        ours, (theirs, _) = (
            command("predict", model, inbox)[0],
            process(Path(__file__).with_name("torch_predict.py"), inbox, record),
        )
        rounds.append((ours, theirs, seconds(learner.predict, files), float(record.read_text())))
    ours, theirs, our_loop, their_loop = map(median, zip(*rounds, strict=True))
    yield Row(
        f"`jcil predict`, {count} files, with start-up",
        f"{count / ours:.1f} images/s",
        f"PyTorch {count / theirs:.1f}",
        theirs / ours,
    )
    yield Row(
        "`Learner.predict`, the same",
        f"{count / our_loop:.1f} images/s",
        f"PyTorch {count / their_loop:.1f}",
        their_loop / our_loop,
    )
