"""Everything that is deployed besides the triggers. Imports point toward `domain`."""

from shared import aliases

aliases.install()
