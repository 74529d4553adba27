"""The share of a run that goes into checkpoints.

python benchmarks/checkpoints.py --config fact_cifar100 [any other arguments of jcil train]
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from jcil.cli import main
from jcil.engine.checkpoints import Checkpoints
from jcil.engine.loop import PhaseRun

seconds: Counter[str] = Counter()


def timed(name: str, function: Callable) -> Callable:
    def wrapper(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    return wrapper


PhaseRun._to_host = timed("holding up the run", PhaseRun._to_host)
Checkpoints.wait = timed("holding up the run", Checkpoints.wait)
Checkpoints._write = timed("writing in the background", Checkpoints._write)

with tempfile.TemporaryDirectory() as workdir:
    timed("the whole run", main)(["train", f"--workdir={workdir}", *sys.argv[1:]])
for name, spent in seconds.items():
    print(f"{name}: {spent:.2f} s ({spent / seconds['the whole run']:.1%})")
