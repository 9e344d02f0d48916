"""histoloop's services. Users reach them through the `histoloop` package."""

import os

# Each library reads its switch when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
