"""The `recon` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself, once it has something to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["recon", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
