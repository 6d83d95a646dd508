"""How Hypothesis is set up, whatever profile the user's own tests have loaded."""

from typing import Any

import hypothesis


def hypothesis_settings(examples: int, **more: Any) -> hypothesis.settings:
    """No deadline or health check, since subjects may be slow; no database, since we save cases."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        **more,
    )
