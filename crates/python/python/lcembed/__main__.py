"""The `lcembed` command."""

import signal
import sys

from ._lcembed import run_command


def main() -> int:
    # Python's own handler would hold Ctrl-C back until the command returns.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["lcembed", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
