"""What a bench module needs in order to declare itself."""

from harness.model.bench import Bench, Metric, Settings, Variant, amount

__all__ = ["Bench", "Metric", "Settings", "Variant", "amount"]
