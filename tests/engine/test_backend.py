from dataclasses import replace

from selfshot.models.requests import Decoding, Request

REQUEST = Request("p", "def f():\n", "none", Decoding("greedy", max_tokens=3))


def test_calls_grow_only_when_the_store_lacks_the_answer(new_model, tmp_path):
    fresh, again = new_model(store=str(tmp_path)), new_model(store=str(tmp_path))
    assert fresh.generate([REQUEST]) == again.generate([REQUEST])
    assert fresh.calls > again.calls == 0


def test_a_prompt_that_leaves_too_little_room_is_warned_of(model):
    room = model().room(REQUEST)
    fits, longer = (replace(REQUEST, decoding=Decoding("greedy", max_tokens=room + more)) for more in (0, 1))
    assert model().warnings(fits) == []
    assert f"room for {room:,} of" in model().warnings(longer)[0]
