"""The task's resource, under the real program, beside the changes that it leaves to fleets."""

import pytest

from tests.docs.pages import examples
from tests.terraform.running import importing, mirror, program, tf

__all__ = ["mirror", "program", "tf"]


@pytest.mark.slow
async def test_the_resource_leaves_to_others_what_it_ignores(tf, aks):
    [(_, code)] = examples("tasks/terraform.md", "hcl")
    code = code.replace("azurerm_kubernetes_cluster.shop.id", f'"{aks.cluster.id}"')
    aks.add_existing("web", vmSize="Standard_D4s_v5", nodeLabels={"tier": "web"})
    (tf.folder / "main.tf").write_text(code + importing("web", aks.path("web")))
    await tf.apply()

    await (await aks.patch("web", nodeLabels={"wave": "late"})).succeeds()

    await tf.has_no_changes()
    has = await aks.properties("web")
    assert has["vmSize"] == "Standard_D4s_v5"
    assert has["nodeLabels"] == {"tier": "web", "wave": "late"}
