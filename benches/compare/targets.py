"""The least ratios that lcembed is meant to reach. The rates are on one thread."""

from compare.models import HEADLINE, MODELS
from compare.throughput import LIGHT_CURVE, ORT_EXPORT, Row

FASTEST = "fastest peer"
TWO_THREADS = 1.9
EXECUTOR = 1.0


def least_ratios(row: Row) -> dict[str, float]:
    """By the peer that each is measured against."""
    model = MODELS[row.model]
    if row.threads != 1:
        return {}
    if model.is_astromer:
        by_workload = {"rrlyrae": {ORT_EXPORT: 6.0, FASTEST: 9.0}, "full": {ORT_EXPORT: 1.5, FASTEST: 2.0}}
        return by_workload.get(row.workload, {})
    if (model, row.workload) == (HEADLINE, "rrlyrae"):
        return {LIGHT_CURVE: 5.0, ORT_EXPORT: 1.4, FASTEST: 1.9}
    if model.family.startswith("Chronos"):
        return {ORT_EXPORT: 1.3, FASTEST: 1.6}
    return {ORT_EXPORT: 1.3, FASTEST: 3.0} if row.workload == "rrlyrae" else {}
