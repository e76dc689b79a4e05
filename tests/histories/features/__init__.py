"""One short run per feature. Each function gets a stage of its own, and starts its run under the id given."""

from tests.histories.features import reviews, runs, signing, slack, waits
from tests.histories.features.recording import FEATURES, WITH_A_STORE

__all__ = ["FEATURES", "WITH_A_STORE", "reviews", "runs", "signing", "slack", "waits"]
