"""The Azure Functions entry point."""

import gc
import os

import azure.functions as func

from functions import advance, api, dispatch, poll

# By default, the collector scans what a cold start imports over and over, and each request's
# objects just before they go anyway.
gc.set_threshold(20_000)
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Or it reads every package's metadata.

app = func.FunctionApp()
for module in (api, dispatch, poll, advance):
    app.register_blueprint(module.blueprint)
