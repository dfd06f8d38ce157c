import pytest

from shared.domain.callers import contains
from tests.mutants.plants import EDITS, MUTANTS
from tests.support.programs import ROOT


@pytest.mark.parametrize("name", EDITS)
def test_a_plant_still_fits_the_code(name):
    with MUTANTS[name]():
        assert (ROOT / "tests" / EDITS[name][0]).is_file()


def test_a_plant_changes_the_product_only_while_it_lasts():
    with MUTANTS["grant-reaches-a-longer-name"]():
        assert contains("/shop", "/shop-2")
    assert not contains("/shop", "/shop-2")
