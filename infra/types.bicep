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
@description('Where gates are read, or notifications sent. Give url or urlSecret.')
type Endpoint = {
  @description('What gates and notify call it.')
  name: string

  url: string?

  @description('The secret in the vault that holds the URL. Use it for Slack and Teams, whose URLs are secrets.')
  urlSecret: string?

  @description('The secret in the vault that holds a bearer token.')
  tokenSecret: string?

  @description('An Entra audience, for which the identity gets a token.')
  audience: string?

  @description('The id of the subscription, resource group or cluster that alone may use it, or / for all. Without one, it serves only policies and notifications.')
  scope: string?
}

@export()
@sealed()
type Policy = {
  @description('The id of a subscription, resource group, cluster or pool, or / for all.')
  scope: string

  @description('As in a rollout. Bicep has no fractions, so write 0.01 as json(\'0.01\').')
  gates: object[]?

  secondApprover: bool?
}

@export()
@sealed()
type Subscription = {
  endpoint: string
  format: 'cloudevents' | 'slack' | 'teams'
  on: ('started' | 'paused' | 'stuck' | 'approval' | 'wave' | 'succeeded' | 'failed' | 'canceled')[]?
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
