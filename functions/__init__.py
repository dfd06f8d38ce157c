"""The four triggers. Each only hands its input to the application."""

import shared  # noqa: F401  It installs the aliases of released import paths.
