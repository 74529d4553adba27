"""The notebook's test runs the whole command."""

import json
import subprocess

from jcil.experiment import doctor


def test_it_notices_wrong_arithmetic(jcil, monkeypatch):
    monkeypatch.setattr(doctor, "_PAPERS", {"fact": "fact_cifar100"})
    losses, _ = doctor._train("fact_digits", 5)
    monkeypatch.setattr(doctor.platform, "platform", lambda: "this system")
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: json.dumps({"fact": [1.01 * x for x in losses]}))
    assert "computes fact wrongly" in jcil("doctor", status=2)
