"""Uses the fast build where the CPU allows it, and the baseline build elsewhere."""

try:
    from ._fast import total
except ImportError:
    from ._baseline import total

__all__ = ["total"]
