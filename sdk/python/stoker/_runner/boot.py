"""The script that a sandbox's init starts."""

import os
import sys


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"Stoker needs Python 3.10 or later, but the image has {sys.version.split()[0]}")
    runner = os.path.dirname(os.path.realpath(__file__))
    sdk = os.path.dirname(os.path.dirname(runner))
    # Python puts the script's folder first, where the runner's modules would hide the user's.
    sys.path[:] = [sdk, *(entry for entry in sys.path if entry != runner)]
    from stoker._runner.roles import run

    # It stays on the path, behind everything else, for the interpreters that multiprocessing spawns.
    sys.path.append(sys.path.pop(0))
    run()


if __name__ == "__main__":
    main()
