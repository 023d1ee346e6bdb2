import random

import pytest

from selfshot.models.local.queries import Prefix
from selfshot.models.local.slots import Slots


def ancestry(prefix):
    return [*ancestry(prefix.parent), prefix.key] if prefix else []


def test_a_full_cache_rebuilds_nothing_for_the_sequences_that_still_fit():
    slots, tips = Slots(400), [Prefix.of([first, 0, 0]) for first in range(20)]
    slots.plan(tips)
    for _ in range(60):
        tips = [Prefix(tip, 0) for tip in tips]
        rows, count = slots.plan(tips)
        assert count == min(len(tips), 400 // tips[0].length)
        tips = tips[:count]
        assert [row.prefix for row in rows] == tips
    assert len(tips) == 6


@pytest.mark.parametrize("seed", range(5))
def test_every_row_attends_to_its_own_ancestors(seed):
    draw, slots, written = random.Random(seed), Slots(40), {}
    prefixes = [Prefix.of([0])]
    for _ in range(200):
        parents = draw.choices(
            [prefix for prefix in prefixes[-60:] if prefix.length < 12] or prefixes[:1], k=12
        )
        tips = [Prefix(parent, draw.randrange(3)) for parent in parents]
        rows, count = slots.plan(tips)
        for row in rows:
            written[row.path[-1]] = row.prefix.key
            assert [written[slot] for slot in row.path] == ancestry(row.prefix)
        assert {tip.key for tip in tips[:count]} <= {row.prefix.key for row in rows}
        sizes = [len({key for tip in tips[: n + 1] for key in ancestry(tip)}) for n in range(len(tips))]
        assert count == sum(size <= 40 for size in sizes)
        prefixes += tips


def test_a_batch_beside_another_evicts_none_of_its_slots():
    slots, first, second = Slots(100), Prefix.of([0] * 70), Prefix.of([1] * 20)
    slots.plan([first])
    assert slots.plan([second, Prefix.of([2] * 20)], beside=True)[1] == 1
    rows, _ = slots.plan([tip := Prefix(first, 0)], beside=True)
    assert [row.prefix for row in rows] == [tip] and rows[0].path.tolist() == [*range(70), 90]
