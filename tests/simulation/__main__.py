"""`python -m tests.simulation`."""

import gc

from tests.simulation.soak import main

if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(200_000)  # Most of a seed's objects are gone by then, unscanned.
    raise SystemExit(main())
