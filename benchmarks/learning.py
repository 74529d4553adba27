"""`jcil learn` on a large folder, start-up included, beside the learner that keeps only statistics."""

from benchmarks.measuring import Row, command, write_photos


def measure(scratch, count=5000):
    folder = write_photos(scratch / "classes", range(10), int(count) // 10, (640, 480))
    ours, _ = command("learn", scratch / "default", folder)
    theirs, _ = command("learn", scratch / "frozen", folder, "--config", "frozen_dinov2")
    yield Row(f"`jcil learn`, {int(count):,} files", f"{ours:.0f} s", f"`frozen_dinov2` {theirs:.0f} s", theirs / ours)
