"""python -m tests.emulator SCRIPT [FLAGS]: run a script with the emulator as its GPU 0."""

import runpy
import sys

if len(sys.argv) < 2:
    sys.exit(__doc__)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
