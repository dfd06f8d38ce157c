metadata description = 'Lets the identity read the named secrets, and no others in the vault.'

import { Vault } from '../types.bicep'

param vault Vault
param principalId string
param endpointEntries string[]

var reader = '4633458b-17de-408a-b874-0445c86b69e6' // Key Vault Secrets User
var stated = [vault.?clusterServiceToken ?? '', vault.?clusterServiceClientSecret ?? '', vault.?kubeconfigs ?? '']
var names = filter(union(stated, endpointEntries), name => !empty(name))

resource entries 'Microsoft.KeyVault/vaults/secrets@2023-07-01' existing = [
  for name in names: {
    name: '${vault.name}/${name}'
  }
]

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for (name, index) in names: {
    scope: entries[index]
    name: guid(resourceGroup().id, vault.name, name, principalId, reader)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', reader)
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]
