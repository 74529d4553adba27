"""`jcil doctor`: check that this machine trains correctly, and how fast."""

import argparse

from jcil.errors import UserError


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check the installation and the devices, and measure their speed",
        description="Name the devices and versions, train a few steps of each paper's method, and compare the losses "
        "with those of a plain CPU. It downloads nothing. Paste its output into a bug report.",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from jcil.experiment import doctor

    print(doctor.machine(), end="\n\n", flush=True)
    wrong = []
    for finding in doctor.examine():
        print(finding, flush=True)
        wrong += [] if finding.agrees else [finding.method]
    if wrong:
        raise UserError(f"This device computes {', '.join(wrong)} wrongly. Update its driver and JAX, or report this.")
    print("All is well.")
