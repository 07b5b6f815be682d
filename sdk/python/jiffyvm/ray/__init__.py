"""Runs calls on every node of a Ray cluster that has KVM.

with jiffyvm.ray.Cluster("science") as cluster:
    for outcome in cluster.run_code(programs):
        print(outcome.value or outcome.error)
"""

try:
    from ._cluster import Cluster
    from ._outcome import LostError, Outcome, TransferError
except ModuleNotFoundError as error:
    if error.name not in ("ray", "tqdm"):
        raise
    message = f"{error.name} is missing; install jiffyvm with its extra, [ray]"
    raise ModuleNotFoundError(message, name=error.name) from None

__all__ = ["Cluster", "LostError", "Outcome", "TransferError"]
