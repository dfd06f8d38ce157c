using 'main.bicep'

param audience = '11111111-1111-1111-1111-111111111111'

param grants = [
  {
    principal: '22222222-2222-2222-2222-222222222222'
    role: 'Operator'
    scope: '/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/clusters'
  }
]

param vault = { name: 'poolwright-secrets' }

param endpoints = [
  {
    name: 'metrics'
    url: 'https://example.westeurope.prometheus.monitor.azure.com'
    audience: 'https://prometheus.monitor.azure.com'
  }
  { name: 'chat', urlSecret: 'slack-webhook-url' }
]

param notify = [{ endpoint: 'chat', format: 'slack' }]

param subscribers = ['audit']

param alertEmails = ['on-call@example.com']
