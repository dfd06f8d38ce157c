@export()
@sealed()
type Grant = {
  @description('The object id of a user, a group or the service principal of an application.')
  principal: string

  role: 'Reader' | 'Operator'

  @description('The resource id of a subscription, a resource group or a cluster.')
  scope: string
}

@export()
@sealed()
@description('A Key Vault in the same resource group that uses Azure roles, and the names of secrets in it.')
type Vault = {
  name: string

  @description('The secret that holds a bearer token for the Cluster Service.')
  clusterServiceToken: string?

  @description('The secret of clusterServiceClient.')
  clusterServiceClientSecret: string?

  @description('The secret that holds a JSON object of cluster id to kubeconfig.')
  kubeconfigs: string?
}
