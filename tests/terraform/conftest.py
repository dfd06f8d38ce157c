from tests.cli.conftest import bank, cli, samples, shop
from tests.terraform.tofu import mirror, tofu

__all__ = ["bank", "cli", "mirror", "samples", "shop", "tofu"]
