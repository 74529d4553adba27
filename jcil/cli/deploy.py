"""`jcil export` and `serve`: putting a model to work."""

import argparse

from jcil.cli import common
from jcil.errors import needing_extra


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = common.model_command(commands, "export", export, "write a model as ONNX or StableHLO, to run without jcil")
    parser.add_argument("output", metavar="OUT", help="a new folder, or that of an earlier export")
    parser.add_argument("--format", choices=["stablehlo", "onnx"], default="stablehlo", help="(default: stablehlo)")
    parser.add_argument("--int8", action="store_true", help="store the network's weights as bytes (ONNX only)")

    parser = common.model_command(commands, "serve", serve, "predict over HTTP, with the model's newest version")
    parser.add_argument("--host", default="127.0.0.1", help="(default: 127.0.0.1, which only this machine can reach)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    parser.add_argument("--max-upload", type=float, default=32, metavar="MB", help="of one request (default: 32)")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="answer to this name, as behind a proxy"
    )


def export(options: argparse.Namespace) -> None:
    from jcil.deploy.export import write
    from jcil.model import Model

    common.own_classes(options)
    difference = write(options.output, Model.load(options.model), options.format, options.int8)
    print(f"Wrote {options.output}. Its probabilities are within {difference:.0e} of the model's on test patterns.")


def serve(options: argparse.Namespace) -> None:
    with needing_extra("serve", "jcil serve"):
        import python_multipart  # noqa: F401  Starlette would miss it only at the first form.

        from jcil.deploy.server import app
    from jcil.deploy.server.following import Follower

    common.require(0 < options.max_upload <= 1e4, "--max-upload is in megabytes. Give more than 0, and at most 10000.")
    common.own_classes(options)
    with app.listening(options.host, options.port) as listener:
        follower = Follower(options.model)
        app.serve(lambda: follower.served, listener, round(1e6 * options.max_upload), options.allow_host)
