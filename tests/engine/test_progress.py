import sys

import pytest

from jcil.engine.progress import Meter, Progress


def test_the_loss_is_a_mean_over_the_last_epochs_images():
    progress = Progress()
    for loss, images, starts_epoch in [(9, 4, True), (1, 3, True), (5, 1, False)]:
        progress.add({"loss": loss}, images, starts_epoch)
    assert (progress.means, progress.step, progress.images) == ({"loss": 2}, 3, 8)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_a_bar_and_a_file_plain_lines(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("jcil.engine.progress._SECONDS_BETWEEN_LINES", 0)
    meter = Meter("task 0 train", epochs=4, steps_per_epoch=5, visible=True)
    meter.show(Progress(step=6, images=60_000, seconds=30.0, epoch_images=2, totals={"loss": 3.0}))
    meter.close()
    shown = capsys.readouterr().err
    assert "task 0 train: epoch 2/4, loss 1.500, 2,000 images/s, 01:10 left" in shown
    assert ("\r 30%|" in shown) == is_terminal
