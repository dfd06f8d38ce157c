"""The four triggers. Each only hands its input to the application.

What we rely on, with where it was read:

- A route with no `methods` gets every verb. The host's own `/admin` routes match before `{*path}`.
  [Host, WebScriptHostHttpRoutesManager.cs, WebJobsApplicationBuilderExtension.cs]
- The request's URL has the public host and the scheme that the caller used.
  [Host, GrpcMessageConversionExtensions.cs, AppServiceHeaderFixupMiddleware.cs]
- A body with no `Content-Length` is dropped. We answer 411 rather than act on the defaults.
  [Host, GrpcMessageConversionExtensions.cs]
- Records of any logger, from `INFO` up, reach the host as the user's.
  [Worker, azure_functions_worker/dispatcher.py]
- A record is dropped once its invocation has ended. So no function returns before its work has
  ended.
  [Host, GrpcWorkerChannel.cs]
- `feedPollDelay` is in milliseconds, and the leases are partitioned by `/id`.
  [Extension, CosmosDBTriggerListener.cs, CosmosDBTriggerAttributeBindingProvider.cs]
- The change feed trigger rewrites times in documents, so we parse them before comparing.
  [Extension, CosmosdbTriggerValueBinder.cs and issue 898; Azure/Azure-Functions issue 1399]
- Flex Consumption runs Python 3.11 and 3.12 with bundle 4, and gives each trigger its own
  instances.
  [MicrosoftDocs/azure-docs, articles/azure-functions/flex-consumption-plan.md]

"Host" is Azure/azure-functions-host, "Worker" is Azure/azure-functions-python-worker and
"Extension" is Azure/azure-webjobs-sdk-extensions, all as of October 2024.
"""
