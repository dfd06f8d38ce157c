"""The templates, as the real compiler builds them, against the code that runs on them."""

import json
import re
import subprocess
import sys

import pytest

from shared import names
from shared.settings import Settings
from shared.settings.azure import AzureSettings
from shared.settings.signin import SignInSettings
from tests.infra.queries import ALERTS, PANELS, RECORDS, runbook_entries
from tests.support.bicep import INFRA, build
from tests.support.programs import ROOT
from tools.local.triggers import functions

CONTAINERS = "Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers"
QUEUES = "Microsoft.ServiceBus/namespaces/queues"
SETTINGS_CLASSES = (Settings, AzureSettings, SignInSettings)

# Each of these replaces the identity with a key.
FOR_TESTS_ONLY = {
    "POOLWRIGHT_COSMOS",
    "POOLWRIGHT_SERVICE_BUS",
    "POOLWRIGHT_ARCHIVE",
    "POOLWRIGHT_BACKEND_TOKEN",
}
LEFT_AT_DEFAULT = {"POOLWRIGHT_LEASE_SECONDS"}
IDENTITY = ["credential", "clientId"]
READ_BY_THE_HOST = {
    "APPLICATIONINSIGHTS_CONNECTION_STRING",
    "APPLICATIONINSIGHTS_AUTHENTICATION_STRING",
    *(f"AzureWebJobsStorage__{service}ServiceUri" for service in ("blob", "queue", "table")),
    *(f"AzureWebJobsStorage__{part}" for part in IDENTITY),
}
ADDRESS_OF_TRIGGER = {
    "cosmosDBTrigger": "accountEndpoint",
    "serviceBusTrigger": "fullyQualifiedNamespace",
}


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    return build(INFRA / "main.sample.bicepparam", tmp_path_factory)


@pytest.fixture(scope="module")
def access(tmp_path_factory):
    return build(INFRA / "cluster-access.sample.bicepparam", tmp_path_factory)


@pytest.fixture(scope="module")
def bindings():
    # An app lists its functions only once in a process.
    program = (
        "import function_app\n"
        "for function in function_app.app.get_functions(): print(function.get_function_json())"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).splitlines()
    return {b["type"]: b for line in lines for b in json.loads(line)["bindings"]}


def app_settings(main):
    return main.template["resources"]["app"]["properties"]["parameters"]["settings"]["value"]


def read_by_the_code():
    return {
        field.validation_alias or f"POOLWRIGHT_{name.upper()}"
        for settings in SETTINGS_CLASSES
        for name, field in settings.model_fields.items()
    }


def named(main, kind):
    """Child resources by their own name, which ends the expression that names them."""
    return {re.findall(r"'([^']*)'", each["name"])[-1]: each for each in main.resources(kind)}


def test_both_templates_build_and_lint_with_no_diagnostic(main, access):
    assert main.diagnostics + access.diagnostics == ""


def test_a_misspelt_property_in_a_module_would_be_a_diagnostic(tmp_path, tmp_path_factory):
    storage = (INFRA / "modules/storage.bicep").read_text()
    (tmp_path / "module.bicep").write_text(storage.replace("allowSharedKeyAccess", "allowKeys"))
    (tmp_path / "main.bicep").write_text(
        "param unused string = ''\n"
        "module storage 'module.bicep' = {\n"
        "  name: 's'\n"
        "  params: { name: 'abc', location: 'l', tags: {}, principalId: 'p' }\n"
        "}\n"
    )
    (tmp_path / "misspelt.bicepparam").write_text("using 'main.bicep'\n")

    diagnostics = build(tmp_path / "misspelt.bicepparam", tmp_path_factory).diagnostics
    assert "BCP037" in diagnostics
    assert "no-unused-params" in diagnostics


def test_the_app_gets_every_setting_that_is_read_and_no_other(main, bindings):
    read_by_triggers = set(re.findall(r"%(\w+)%", json.dumps(bindings))) | {
        f"{bindings[trigger]['connection']}__{part}"
        for trigger, address in ADDRESS_OF_TRIGGER.items()
        for part in [address, *IDENTITY]
    }
    needed = read_by_the_code() - FOR_TESTS_ONLY - LEFT_AT_DEFAULT
    assert set(app_settings(main)) == needed | read_by_triggers | READ_BY_THE_HOST


def test_the_triggers_listen_to_what_the_template_makes(main, bindings):
    feed = bindings["cosmosDBTrigger"]
    assert set(named(main, CONTAINERS)) == {feed["containerName"], feed["leaseContainerName"]}
    assert feed["databaseName"] in named(main, CONTAINERS.removesuffix("/containers"))
    assert not feed.get("createLeaseContainerIfNotExists")
    assert bindings["serviceBusTrigger"]["queueName"] in named(main, QUEUES)


def test_the_containers_are_those_that_the_store_is_tested_on(main):
    containers = {name: c["properties"]["resource"] for name, c in named(main, CONTAINERS).items()}
    documents = containers[names.CONTAINER]
    assert documents["partitionKey"] == {"paths": ["/partition"], "kind": "Hash", "version": 2}
    assert documents["defaultTtl"] == -1
    assert containers[names.LEASES]["partitionKey"]["paths"] == ["/id"]
    assert all(container["id"] == name for name, container in containers.items())

    variables = main.template["resources"]["cosmos"]["properties"]["template"]["variables"]
    policy = variables[documents["indexingPolicy"].split("'")[1]]
    assert policy == json.loads((INFRA / "cosmos-index.json").read_text())


def test_the_queues_the_topic_and_the_archive_exist(main):
    queues = named(main, QUEUES)
    assert set(queues) == {names.WORK_QUEUE, names.REJECTED_QUEUE}
    assert not any(q["properties"].get("requiresDuplicateDetection") for q in queues.values())
    assert set(named(main, "Microsoft.ServiceBus/namespaces/topics")) == {names.TOPIC}
    blob_containers = named(main, "Microsoft.Storage/storageAccounts/blobServices/containers")
    assert names.ARCHIVE_CONTAINER in blob_containers


@pytest.mark.parametrize(
    ("kind", "switch", "value"),
    [
        ("Microsoft.DocumentDB/databaseAccounts", "disableLocalAuth", True),
        ("Microsoft.ServiceBus/namespaces", "disableLocalAuth", True),
        ("Microsoft.Storage/storageAccounts", "allowSharedKeyAccess", False),
        ("Microsoft.Insights/components", "DisableLocalAuth", True),
        ("Microsoft.OperationalInsights/workspaces", "features", {"disableLocalAuth": True}),
        ("Microsoft.Web/sites/basicPublishingCredentialsPolicies", "allow", False),
    ],
)
def test_local_keys_are_off(main, kind, switch, value):
    switches = [resource["properties"][switch] for resource in main.resources(kind)]
    assert switches
    assert all(each == value for each in switches)


def test_no_key_is_fetched_and_secret_settings_are_vault_references(main):
    text = json.dumps(main.template)
    assert not re.search(r"\blist[A-Z]\w*\(|AccountKey=|SharedAccess", text)
    for secret in ("POOLWRIGHT_CLUSTER_SERVICE_TOKEN", "POOLWRIGHT_KUBECONFIGS"):
        assert "vaultReference(" in app_settings(main)[secret]


def test_the_cluster_roles_name_each_action_and_none_that_ends_or_owns_a_cluster(access):
    actions = json.dumps(access.template["variables"])
    assert "subnets/join/action" in actions
    assert not re.search(r"\*|managedClusters/delete|Admin|runCommand|Authorization", actions)


def test_no_write_of_the_cluster_is_granted_unless_asked_for(access):
    template, asked = access.template, "if(parameters('allowClusterTags'), createArray("
    grants = re.findall(r'"[^"]*managedClusters/write[^"]*"', json.dumps(template["resources"]))

    assert template["parameters"]["allowClusterTags"]["defaultValue"] is False
    assert [asked in grant for grant in grants] == [True]
    assert "managedClusters/write" not in json.dumps(template["variables"])


def test_the_sample_local_settings_are_ones_that_the_code_accepts(monkeypatch):
    values = json.loads((ROOT / "local.settings.sample.json").read_text())["Values"]
    ours = {name: value for name, value in values.items() if name.startswith("POOLWRIGHT_")}
    assert set(ours) <= read_by_the_code()
    for name, value in ours.items():
        monkeypatch.setenv(name, value)

    assert SignInSettings().grants
    azure = AzureSettings()
    assert all([azure.cosmos, azure.service_bus, azure.archive, Settings().backend_token])


def test_the_template_holds_each_query_and_points_each_alert_to_the_runbook(main):
    text = json.dumps(main.template)
    for query in [RECORDS, *(each["query"] for each in ALERTS + PANELS)]:
        assert json.dumps(query) in text

    [log_alerts] = main.resources("Microsoft.Insights/scheduledQueryRules")
    assert re.search(r"#.*runbookUrl.*\.name\)]$", log_alerts["properties"]["description"])
    metrics = set()
    for alert in main.resources("Microsoft.Insights/metricAlerts"):
        [anchor] = re.findall(r"#([\w-]+)", alert["properties"]["description"])
        assert anchor in runbook_entries()
        for criterion in alert["properties"]["criteria"]["allOf"]:
            assert criterion["dimensions"][0]["values"] == [names.WORK_QUEUE]
            metrics.add(criterion["metricName"])
    assert {"ActiveMessages", "DeadletteredMessages"} <= metrics


def passed_on(main, module, parameter):
    """The parameter of main.bicep that a module's own parameter is given."""
    value = main.template["resources"][module]["properties"]["parameters"][parameter]["value"]
    return main.template["parameters"][re.fullmatch(r"\[parameters\('(\w+)'\)]", value)[1]]


def test_log_alerts_follow_application_insights_and_need_no_table_to_exist(main):
    [log_alerts] = main.resources("Microsoft.Insights/scheduledQueryRules")

    assert log_alerts["properties"]["skipQueryValidation"] is True
    assert "monitoring" in main.template["resources"]["alerts"]["dependsOn"]


def test_cosmos_asks_for_no_zones_unless_told_to(main):
    [account] = main.resources("Microsoft.DocumentDB/databaseAccounts")
    [location] = account["properties"]["locations"]

    assert location["isZoneRedundant"] == "[parameters('isZoneRedundant')]"
    assert passed_on(main, "cosmos", "isZoneRedundant")["defaultValue"] is False


def test_each_function_that_a_write_waits_for_can_be_kept_ready_and_none_is_by_default(main):
    [app] = main.resources("Microsoft.Web/sites")
    scale = app["properties"]["functionAppConfig"]["scaleAndConcurrency"]
    groups = main.template["resources"]["app"]["properties"]["template"]["variables"]["warm"]
    workers = [functions()[trigger].code.__name__ for trigger in ADDRESS_OF_TRIGGER]

    assert "variables('warm')" in scale["alwaysReady"]
    assert [group["name"] for group in groups] == ["http", *(f"function:{w}" for w in workers)]
    for parameter in ("alwaysReady", "alwaysReadyWorkers"):
        assert passed_on(main, "app", parameter)["defaultValue"] == 0
    assert scale["instanceMemoryMB"] == "[parameters('instanceMemoryMB')]"
    assert 512 in passed_on(main, "app", "instanceMemoryMB")["allowedValues"]


def test_the_host_logs_no_record_for_an_invocation_that_succeeds():
    levels = json.loads((ROOT / "host.json").read_text())["logging"]["logLevel"]

    assert levels["Host.Results"] == "Error"
    assert not any("requests" in each["query"].split() for each in ALERTS + PANELS)


def test_the_clusters_of_each_group_may_be_listed(access):
    modules = access.template["resources"]
    role, assignment = modules["listRole"], modules["onClusterGroups"]

    [action] = role["properties"]["parameters"]["actions"]["value"]
    assert "/managedClusters/read'" in action
    assert "listRole" in assignment["properties"]["parameters"]["roleId"]["value"]
    assert "parameters('clusters')" in assignment["resourceGroup"]


def test_what_plans_read_is_granted_where_it_lives(access):
    granted = access.template["variables"]

    assert "Microsoft.Compute/locations/usages/read" in granted["statusActions"]
    assert "Microsoft.Network/virtualNetworks/usages/read" in granted["linkActions"]
