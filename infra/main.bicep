metadata description = 'Poolwright and all that it runs on. One identity signs in everywhere; local keys are off.'

import { Endpoint, Grant, Policy, Subscription, Vault } from 'types.bicep'

@description('Starts every resource name. Lower-case letters and digits.')
@minLength(3)
@maxLength(11)
param name string = 'poolwright'

@description('A region that offers Flex Consumption.')
param location string = resourceGroup().location

@description('The Entra tenant whose tokens are accepted.')
param tenantId string = tenant().tenantId

@description('The application (client) id of the app registration that callers get tokens for.')
@minLength(1)
param audience string

@description('Who may do what. With no grant, every call is refused.')
param grants Grant[]

@description('The base URL of the Cluster Service, for ARO HCP. Leave it empty for AKS alone.')
param clusterServiceUrl string = ''

@description('An OAuth client that renews the token for the Cluster Service. Its secret is in the vault.')
param clusterServiceClient { id: string, tokenUrl: string }?

@description('Where the secret settings are, if any is needed.')
param vault Vault?

@description('The only places that gates are read from and notifications sent to. Their secrets are in the vault.')
param endpoints Endpoint[] = []

@description('Gates that no caller can leave out, and where a second approver is needed.')
param policies Policy[] = []

@description('Which endpoints are told of what.')
param notify Subscription[] = []

@description('A subnet delegated to Microsoft.App/environments, from which private clusters can be reached. All outbound traffic then leaves through it.')
param subnetId string = ''

@description('Subscriptions to make on the topic. Without one, announcements are not kept.')
param subscribers string[] = []

@description('Seconds between the first looks at an open operation.')
@allowed([5, 10, 15, 20, 30])
param pollSeconds int = 5

@description('The retail price list behind the cost in a plan, or off. Empty is the one of Azure itself.')
param pricesUrl string = ''

@allowed(['3.11', '3.12', '3.13'])
param pythonVersion string = '3.12'

@description('Requests that one instance serves at once. The platform default for Python is 1.')
@minValue(2)
param httpConcurrency int = 32

@description('API instances that are kept warm, and paid for while idle.')
@minValue(0)
param alwaysReady int = 0

@description('Instances of dispatch, and as many of advance, that are kept warm. Without any, a write may wait for both to start.')
@minValue(0)
param alwaysReadyWorkers int = 0

@description('The memory of each instance, by which execution is billed. 512 comes with a quarter of a core.')
@allowed([512, 2048, 4096])
param instanceMemoryMB int = 2048

@description('Spread Cosmos DB over availability zones. It costs more, and a region may have no capacity for it. Fixed once deployed.')
param cosmosZoneRedundant bool = false

@description('Who is sent the alerts. With no one, they show only in the portal.')
param alertEmails string[] = []

@description('Where your copy of the runbook is. Each alert points to its entry there.')
param runbookUrl string = 'docs/operate/runbook.md'

param tags object = {}

var suffix = uniqueString(resourceGroup().id)
var uniqueName = '${name}-${suffix}'

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
  tags: tags
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  params: { name: name, location: location, tags: tags, principalId: identity.properties.principalId }
}

module storage 'modules/storage.bicep' = {
  name: '${name}-storage'
  params: { name: '${name}${suffix}', location: location, tags: tags, principalId: identity.properties.principalId }
}

module cosmos 'modules/cosmos.bicep' = {
  name: '${name}-cosmos'
  params: {
    name: uniqueName
    location: location
    tags: tags
    principalId: identity.properties.principalId
    isZoneRedundant: cosmosZoneRedundant
  }
}

module serviceBus 'modules/service-bus.bicep' = {
  name: '${name}-service-bus'
  params: {
    name: uniqueName
    location: location
    tags: tags
    principalId: identity.properties.principalId
    subscribers: subscribers
  }
}

// Azure resolves a reference only where it is a whole setting, so each secret gets one of its own.
func secretSetting(index int, member string) string => 'POOLWRIGHT_ENDPOINT_${index}_${member}'

var endpointSecrets = filter(
  flatten(map(endpoints, (endpoint, index) => [
    { setting: secretSetting(index, 'URL'), entry: endpoint.?urlSecret ?? '' }
    { setting: secretSetting(index, 'TOKEN'), entry: endpoint.?tokenSecret ?? '' }
  ])),
  secret => !empty(secret.entry)
)

var endpointEntries = map(endpoints, (endpoint, index) => {
  name: endpoint.name
  members: union(
    endpoint.?urlSecret == null ? { url: endpoint.?url } : { urlSetting: secretSetting(index, 'URL') },
    endpoint.?tokenSecret == null ? {} : { tokenSetting: secretSetting(index, 'TOKEN') },
    { audience: endpoint.?audience, scope: endpoint.?scope }
  )
})

module vaultAccess 'modules/vault-access.bicep' = if (vault != null) {
  name: '${name}-vault-access'
  params: {
    vault: vault!
    principalId: identity.properties.principalId
    endpointEntries: map(endpointSecrets, secret => secret.entry)
  }
}

func vaultReference(vaultName string?, entry string?) string =>
  entry == null ? '' : '@Microsoft.KeyVault(VaultName=${vaultName};SecretName=${entry})'

module app 'modules/function-app.bicep' = {
  name: '${name}-app'
  dependsOn: [vaultAccess]
  params: {
    name: uniqueName
    location: location
    tags: tags
    identityId: identity.id
    packagesUrl: storage.outputs.packagesUrl
    subnetId: subnetId
    pythonVersion: pythonVersion
    httpConcurrency: httpConcurrency
    alwaysReady: alwaysReady
    alwaysReadyWorkers: alwaysReadyWorkers
    instanceMemoryMB: instanceMemoryMB
    // The app takes an empty setting for one that is not set.
    settings: {
      AZURE_CLIENT_ID: identity.properties.clientId

      AzureWebJobsStorage__blobServiceUri: storage.outputs.endpoints.blob
      AzureWebJobsStorage__queueServiceUri: storage.outputs.endpoints.queue
      AzureWebJobsStorage__tableServiceUri: storage.outputs.endpoints.table
      AzureWebJobsStorage__credential: 'managedidentity'
      AzureWebJobsStorage__clientId: identity.properties.clientId

      // Only an address: with local sign-in off, its instrumentation key opens nothing.
      APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.outputs.address
      APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${identity.properties.clientId}'

      POOLWRIGHT_COSMOS__accountEndpoint: cosmos.outputs.endpoint
      POOLWRIGHT_COSMOS__credential: 'managedidentity'
      POOLWRIGHT_COSMOS__clientId: identity.properties.clientId

      POOLWRIGHT_SERVICE_BUS__fullyQualifiedNamespace: serviceBus.outputs.host
      POOLWRIGHT_SERVICE_BUS__credential: 'managedidentity'
      POOLWRIGHT_SERVICE_BUS__clientId: identity.properties.clientId

      POOLWRIGHT_ARCHIVE__blobServiceUri: storage.outputs.endpoints.blob

      POOLWRIGHT_AUTHORITY: environment().authentication.loginEndpoint
      POOLWRIGHT_TENANT_ID: tenantId
      POOLWRIGHT_AUDIENCE: audience
      POOLWRIGHT_GRANTS: string(grants)

      POOLWRIGHT_POLL_SECONDS: string(pollSeconds)
      POOLWRIGHT_PRICES_URL: pricesUrl
      POOLWRIGHT_SUBNET_ID: subnetId
      POOLWRIGHT_AKS_URL: environment().resourceManager
      POOLWRIGHT_CLUSTER_SERVICE_URL: clusterServiceUrl
      POOLWRIGHT_CLUSTER_SERVICE_TOKEN: vaultReference(vault.?name, vault.?clusterServiceToken)
      POOLWRIGHT_CLUSTER_SERVICE_TOKEN_URL: clusterServiceClient.?tokenUrl ?? ''
      POOLWRIGHT_CLUSTER_SERVICE_CLIENT_ID: clusterServiceClient.?id ?? ''
      POOLWRIGHT_CLUSTER_SERVICE_CLIENT_SECRET: vaultReference(vault.?name, vault.?clusterServiceClientSecret)
      POOLWRIGHT_KUBECONFIGS: vaultReference(vault.?name, vault.?kubeconfigs)

      POOLWRIGHT_ENDPOINTS: string(toObject(endpointEntries, entry => entry.name, entry => entry.members))
      POOLWRIGHT_POLICIES: string(policies)
      POOLWRIGHT_NOTIFY: string(notify)
    }
    endpointSettings: toObject(endpointSecrets, secret => secret.setting, secret => vaultReference(vault.?name, secret.entry))
  }
}

module alerts 'modules/alerts.bicep' = {
  name: '${name}-alerts'
  params: {
    name: name
    location: location
    tags: tags
    insightsId: monitoring.outputs.insightsId
    serviceBusId: serviceBus.outputs.id
    emails: alertEmails
    runbookUrl: runbookUrl
  }
}

module workbook 'modules/workbook.bicep' = {
  name: '${name}-workbook'
  params: { name: name, location: location, tags: tags, insightsId: monitoring.outputs.insightsId }
}

output url string = app.outputs.url
output appName string = uniqueName
output appId string = app.outputs.id
output principalId string = identity.properties.principalId
output clientId string = identity.properties.clientId
output storageAccount string = storage.outputs.name
output cosmosId string = cosmos.outputs.id
output serviceBusId string = serviceBus.outputs.id
output insightsId string = monitoring.outputs.insightsId
output workspaceId string = monitoring.outputs.workspaceId
