param name string
param location string
param tags object
param insightsId string
param serviceBusId string
param emails string[]
param runbookUrl string

var records = loadTextContent('../records.kql')
var alerts = loadYamlContent('../alerts.yaml')

resource operators 'Microsoft.Insights/actionGroups@2023-01-01' = if (!empty(emails)) {
  name: '${name}-operators'
  location: 'global'
  tags: tags
  properties: {
    groupShortName: name
    enabled: true
    emailReceivers: [
      for (email, index) in emails: { name: 'operator-${index}', emailAddress: email, useCommonAlertSchema: true }
    ]
  }
}

var actionGroups = empty(emails) ? [] : [operators.id]

resource logAlerts 'Microsoft.Insights/scheduledQueryRules@2023-12-01' = [
  for alert in alerts: {
    name: '${name}-${alert.name}'
    location: location
    tags: tags
    kind: 'LogAlert'
    properties: {
      displayName: '${name}: ${alert.title}'
      description: '${alert.title}. What to do: ${runbookUrl}#${alert.name}'
      enabled: true
      severity: alert.severity
      scopes: [insightsId]
      evaluationFrequency: 'PT5M'
      windowSize: alert.window
      autoMitigate: true
      skipQueryValidation: true // A new workspace does not have its tables yet.
      criteria: {
        allOf: [
          {
            query: '${records}${alert.query}'
            timeAggregation: 'Count'
            operator: alert.firesOn == 'silence' ? 'LessThan' : 'GreaterThanOrEqual'
            threshold: 1
            dimensions: map(alert.splitBy, column => { name: column, operator: 'Include', values: ['*'] })
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: actionGroups }
    }
  }
]

// It needs no record of ours, so it fires even if the timer is silent too. A message counts as
// active while it is handled, which in a long drain is always: hence the second criterion.
resource unreceived 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${name}-unreceived'
  location: 'global'
  tags: tags
  properties: {
    description: 'Work messages wait, and nothing receives them. What to do: ${runbookUrl}#queue-silent'
    enabled: true
    severity: 2
    scopes: [serviceBusId]
    evaluationFrequency: 'PT5M'
    windowSize: 'PT15M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          criterionType: 'StaticThresholdCriterion'
          name: 'waiting'
          metricName: 'ActiveMessages'
          dimensions: [{ name: 'EntityName', operator: 'Include', values: ['work'] }]
          timeAggregation: 'Minimum'
          operator: 'GreaterThan'
          threshold: 0
        }
        {
          criterionType: 'StaticThresholdCriterion'
          name: 'received'
          metricName: 'OutgoingMessages'
          dimensions: [{ name: 'EntityName', operator: 'Include', values: ['work'] }]
          timeAggregation: 'Total'
          operator: 'LessThan'
          threshold: 1
        }
      ]
    }
    actions: map(actionGroups, id => { actionGroupId: id })
  }
}

// Service Bus gives up on these itself, so no record of ours tells of them.
resource undeliverable 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${name}-undeliverable'
  location: 'global'
  tags: tags
  properties: {
    description: 'A work message ran out of deliveries. What to do: ${runbookUrl}#dead-letters'
    enabled: true
    severity: 3
    scopes: [serviceBusId]
    evaluationFrequency: 'PT5M'
    windowSize: 'PT15M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          criterionType: 'StaticThresholdCriterion'
          name: 'dead-letters'
          metricName: 'DeadletteredMessages'
          dimensions: [{ name: 'EntityName', operator: 'Include', values: ['work'] }]
          timeAggregation: 'Maximum'
          operator: 'GreaterThan'
          threshold: 0
        }
      ]
    }
    actions: map(actionGroups, id => { actionGroupId: id })
  }
}
