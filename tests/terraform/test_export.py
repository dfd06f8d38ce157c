"""A whole cluster as a file. `test_life.py` has it as Terraform's blocks."""

import json

import pytest


@pytest.mark.parametrize("format", ["yaml", "json"])
async def test_a_cluster_is_exported_as_one_file_that_plans_no_change(cli, aks, tmp_path, format):
    aks.add_existing("web")
    file = tmp_path / f"pools.{format}"
    file.write_text((await cli.succeeds(f"pools export -c shop --format {format}")).out)

    plans = json.loads((await cli.succeeds("pools plan -c shop -o json -f", file)).out)

    assert {plan["name"]: plan["action"] for plan in plans} == {"system": "None", "web": "None"}
