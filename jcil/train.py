"""`python -m jcil.train ...` is `jcil train ...`."""

import sys

from jcil.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
