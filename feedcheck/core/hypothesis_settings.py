"""feedcheck's Hypothesis settings, which ignore any profile that the user's tests have loaded."""

from typing import Any

import hypothesis


def hypothesis_settings(examples: int, **more: Any) -> hypothesis.settings:
    """Return settings that tolerate slow subjects, and leave saving cases to feedcheck."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        **more,
    )
