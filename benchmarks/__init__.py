"""Microtome against general model servers, measured side by side. Run `python -m benchmarks`."""

import os

# Set before any of these libraries loads, here or in a server that inherits the environment.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")
