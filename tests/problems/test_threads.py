import gc
import time
from concurrent.futures import ThreadPoolExecutor

from selfshot.problems.statements import parse


def test_threads_can_parse_at_once():
    """A collection within `ast.parse` lets another thread in, which Python 3.11 takes for its own fault."""

    def give_way(*_):
        time.sleep(0.0001)

    codes = [f"x = {'[' * depth}{'f(1), ' * 200}{']' * depth}" for depth in range(1, 25)]
    thresholds = gc.get_threshold()
    gc.set_threshold(700)  # Python's own: the suite collects too seldom for this
    gc.callbacks.append(give_way)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(parse, codes))
    finally:
        gc.callbacks.remove(give_way)
        gc.set_threshold(*thresholds)
