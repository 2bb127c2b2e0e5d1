"""Have Core ML itself, on a Mac, judge a model and say where it places each op.

This follows coremltools' documented interface. It has not been run on a Mac.
"""

from aneroid.device._plans import record_plan
from aneroid.device._recording import record_forms
from aneroid.device._verifying import DeviceReport, verify

__all__ = ["DeviceReport", "record_forms", "record_plan", "verify"]
