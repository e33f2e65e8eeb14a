"""The order in which calls are sent to workers, and which of them travel together."""

from collections.abc import Hashable
from typing import Any, NamedTuple

# Long enough that the scheduler's few milliseconds for a batch do not count.
LONGEST_BATCH_SECONDS = 2.0


class Call(NamedTuple):
    key: Hashable
    name: str
    item: Any
    cost: float = 1.0  # estimated CPU seconds
    kind: str = ""  # calls of a kind share compiled code


Batch = list[Call]


def in_batches(calls: list[Call], threads: int) -> list[Batch]:
    """
    First one call of each kind, so that workers compile different kernels; then the longest first.

    A batch holds half of a thread's share of what is left, so batches shrink and the workers end
    together even if the estimates are poor. They stop shrinking at an eighth of its whole share.
    """
    by_cost = sorted(calls, key=lambda call: -call.cost)
    pioneers = {call.kind: call.key for call in reversed(by_cost)}
    batches = [[call] for call in by_cost if pioneers[call.kind] == call.key]
    left = total = sum(call.cost for call in calls)
    room = 0.0
    for call in by_cost:
        if pioneers[call.kind] != call.key:
            if call.cost >= room:
                batches.append([])
                room = min(LONGEST_BATCH_SECONDS, max(left / 2, total / 8) / threads)
            batches[-1].append(call)
            room -= call.cost
        left -= call.cost
    return batches
