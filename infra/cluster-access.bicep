metadata description = 'What Poolwright may do to AKS clusters. Deploy it once in each subscription that holds some.'

targetScope = 'subscription'

@description('The principalId output of main.bicep.')
param principalId string

@description('The clusters to manage.')
param clusters { resourceGroup: string, name: string }[]

@description('The resource groups of the subnets, and of anything else that a pool names by id.')
param linkedResourceGroups string[] = []

@description('Further actions on those groups: a LinkedAuthorizationFailed error names the one that is missing.')
param extraLinkActions string[] = []

@description('Allow PATCH of the tags of a cluster. Azure has no narrower action for it than writing the whole cluster.')
param allowClusterTags bool = false

var aks = 'Microsoft.ContainerService'

var poolActions = [
  '${aks}/managedClusters/read'
  '${aks}/managedClusters/listClusterUserCredential/action'
  '${aks}/managedClusters/availableAgentPoolVersions/read'
  '${aks}/managedClusters/upgradeProfiles/read'
  '${aks}/managedClusters/agentPools/read'
  '${aks}/managedClusters/agentPools/write'
  '${aks}/managedClusters/agentPools/delete'
  '${aks}/managedClusters/agentPools/abort/action'
  '${aks}/managedClusters/agentPools/deleteMachines/action'
  '${aks}/managedClusters/agentPools/machines/read'
  '${aks}/managedClusters/agentPools/upgradeNodeImageVersion/action'
  '${aks}/managedClusters/agentPools/upgradeProfiles/read'
]

// ARM checks the writer of a pool against each resource that the pool names.
var linkActions = [
  'Microsoft.Network/virtualNetworks/subnets/join/action'
  'Microsoft.Network/virtualNetworks/usages/read' // For plans: how full each subnet is.
  'Microsoft.Network/publicIPPrefixes/join/action'
  'Microsoft.Network/applicationSecurityGroups/joinIpConfiguration/action'
  'Microsoft.Compute/proximityPlacementGroups/write'
  'Microsoft.Compute/capacityReservationGroups/deploy/action'
  '${aks}/snapshots/read'
]

// The status of an operation, the list of VM sizes and quota belong to the subscription, not to a cluster.
var statusActions = [
  '${aks}/locations/operations/read'
  '${aks}/locations/operationresults/read'
  'Microsoft.Compute/skus/read'
  'Microsoft.Compute/locations/usages/read'
]

module poolRole 'modules/custom-role.bicep' = {
  name: '${deployment().name}-pools'
  params: {
    title: 'Poolwright pool operator'
    principalId: principalId
    actions: concat(poolActions, allowClusterTags ? ['${aks}/managedClusters/write'] : [])
  }
}

module linkRole 'modules/custom-role.bicep' = {
  name: '${deployment().name}-links'
  params: { title: 'Poolwright linker', principalId: principalId, actions: concat(linkActions, extraLinkActions) }
}

module statusRole 'modules/custom-role.bicep' = {
  name: '${deployment().name}-status'
  params: { title: 'Poolwright status reader', principalId: principalId, actions: statusActions }
}

// ARM refuses to list a resource group's clusters to one who may read only some of them.
module listRole 'modules/custom-role.bicep' = {
  name: '${deployment().name}-lists'
  params: { title: 'Poolwright cluster lister', principalId: principalId, actions: ['${aks}/managedClusters/read'] }
}

module onClusterGroups 'modules/group-assignment.bicep' = [
  for group in union(map(clusters, cluster => toLower(cluster.resourceGroup)), []): {
    name: 'poolwright-lists-${uniqueString(principalId)}'
    scope: resourceGroup(group)
    params: { principalId: principalId, roleId: listRole.outputs.id }
  }
]

module onClusters 'modules/cluster-assignment.bicep' = [
  for cluster in clusters: {
    name: 'poolwright-${uniqueString(principalId, cluster.name)}'
    scope: resourceGroup(cluster.resourceGroup)
    params: { clusterName: cluster.name, principalId: principalId, roleId: poolRole.outputs.id }
  }
]

module onLinkedGroups 'modules/group-assignment.bicep' = [
  for group in linkedResourceGroups: {
    name: 'poolwright-links-${uniqueString(principalId)}'
    scope: resourceGroup(group)
    params: { principalId: principalId, roleId: linkRole.outputs.id }
  }
]

resource onSubscription 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(subscription().id, principalId, 'poolwright-status')
  properties: {
    roleDefinitionId: statusRole.outputs.id
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}
