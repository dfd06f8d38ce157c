from tests.cli.conftest import bank, cli, samples, shop
from tests.gates.conftest import endpoints
from tests.terraform.running import mirror, program, tf

__all__ = ["bank", "cli", "endpoints", "mirror", "program", "samples", "shop", "tf"]
