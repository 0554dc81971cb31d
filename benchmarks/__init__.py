"""Measurements. Not installed; run them from the checkout, on a quiet machine."""

import pipelines  # noqa: F401 (it sets the thread policy, which must come before torch)
