"""Never deployed: the command line, the local host and the simulator."""

import shared  # noqa: F401  It installs the aliases of released import paths.
