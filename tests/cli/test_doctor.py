import json
import subprocess

from jcil.experiment import doctor


def test_it_passes_here_and_notices_wrong_arithmetic(jcil, monkeypatch):
    check_output, printed = subprocess.check_output, []
    monkeypatch.setattr(
        subprocess, "check_output", lambda *a, **k: printed.append(check_output(*a, **k)) or printed[-1]
    )
    monkeypatch.setattr(doctor.platform, "platform", lambda: "this system")
    said = jcil("doctor")
    assert "Devices: 1 x cpu" in said and said.count(" ok ") == 3 and "All is well" in said

    expected = json.loads(printed[-1])
    expected["co2l"][-1] *= 1.01
    monkeypatch.setattr(subprocess, "check_output", lambda *a, **k: json.dumps(expected))
    assert "computes co2l wrongly" in jcil("doctor", status=2)
