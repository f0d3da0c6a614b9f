"""Declares a node's detectors to Ray as CPUs, so that jobs on one cluster share its cores."""

import time

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

# A free CPU is granted at once. This allows for one that a finished job is just handing back.
_GRANT_SECONDS = 2.0


def reserve_cpus(node_id: str, count: int) -> list[PlacementGroup]:
    """A group for each CPU that is free, up to `count`.

    Ray grants each to one job only, and it stays reserved while its detector restarts. An actor
    that asked for a CPU by itself would wait for ever on a full node.
    """
    on_node = [{"ray.io/node-id": node_id}]
    asked = [placement_group([{"CPU": 1}], bundle_label_selector=on_node) for _ in range(count)]
    deadline = time.monotonic() + _GRANT_SECONDS
    granted = [group for group in asked if group.wait(max(deadline - time.monotonic(), 0.05))]
    release_cpus([group for group in asked if group not in granted])
    return granted


def release_cpus(groups: list[PlacementGroup]) -> None:
    for group in groups:
        remove_placement_group(group)
