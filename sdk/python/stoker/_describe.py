"""The script that a deploy runs: `python3 _describe.py FILE.py OUT.json`."""

import os
import sys


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"Stoker needs Python 3.10 or later, but {sys.executable} is {sys.version.split()[0]}")
    if len(sys.argv) != 3:
        print("usage: python3 _describe.py FILE.py OUT.json", file=sys.stderr)
        sys.exit(2)
    sys.dont_write_bytecode = True
    package = os.path.dirname(os.path.realpath(__file__))
    # Python puts the script's folder first, where the SDK's modules would hide the user's.
    sys.path[:] = [os.path.dirname(package), *(entry for entry in sys.path if entry != package)]
    from stoker._specs import describe

    del sys.path[0]
    code = describe(sys.argv[1], sys.argv[2])
    sys.stdout.flush()
    sys.stderr.flush()
    # A thread that the user's file started must not keep the deploy waiting.
    os._exit(code)


if __name__ == "__main__":
    main()
