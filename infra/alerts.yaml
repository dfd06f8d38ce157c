# One log alert each. `name` is also the anchor of its entry in docs/operate/runbook.md.
# Every query starts from the lines in records.kql. `splitBy` names columns of its result.
- name: operation-failed
  title: An operation failed
  severity: 2
  window: PT10M
  firesOn: rows
  splitBy: [operationId, resource]
  query: |
    | where tostring(r.event) == "finished" and tostring(r.status) == "Failed"
    | project timestamp, operationId = tostring(r.operationId), resource = tostring(r.resource),
        code = tostring(r.errorCode), cause = tostring(r.message)

- name: paused-or-stuck
  title: An operation is paused or stuck
  severity: 2
  window: PT30M
  firesOn: rows
  splitBy: [operationId, resource, waitingCode]
  query: |
    | where tostring(r.event) in ("paused", "stuck")
    | project timestamp, operationId = tostring(r.operationId), resource = tostring(r.resource),
        phase = tostring(r.phase), waitingCode = tostring(r.waitingCode), cause = tostring(r.message)

- name: timer-silent
  title: The timer is silent
  severity: 1
  window: PT10M
  firesOn: silence
  splitBy: []
  query: |
    | where tostring(r.event) == "pulse"
    | project timestamp

- name: dead-letters
  title: A work message was dead-lettered
  severity: 3
  window: PT10M
  firesOn: rows
  splitBy: []
  query: |
    | where tostring(r.event) == "dead-letter"
    | project timestamp, messageId = tostring(r.messageId), cause = tostring(r.message)

- name: sustained-throttling
  title: A backend keeps throttling
  severity: 3
  window: PT30M
  firesOn: rows
  splitBy: []
  query: |
    | where tostring(r.event) == "waiting" and tobool(r.throttled) == true
    | summarize minutes = dcount(bin(timestamp, 1m)), codes = make_set(tostring(r.backendCode)),
        resources = make_set(tostring(r.resource), 20)
    | where minutes >= 5

- name: prune-overdue
  title: A retained pool is long overdue
  severity: 3
  window: PT30M
  firesOn: rows
  splitBy: [operationId, resource]
  query: |
    | where tostring(r.event) == "prune-overdue"
    | project timestamp, operationId = tostring(r.operationId), resource = tostring(r.resource),
        cause = tostring(r.message)
