import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfshot.errors import SelfshotError
from selfshot.files import write_records
from selfshot.models.requests import Cost
from selfshot.models.served.budget import Prices
from server.asking import chat, spent
from server.mock_server import answer, failure
from server.test_responses import BROKE, USAGE, choices

MOST = 35 + 256 + 512  # the chat's bytes, the template and the reply


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (choices(BROKE, usage=USAGE), 2 * 50),
        (choices(usage=USAGE), 50),
        (choices(BROKE), 2 * MOST),
        (None, 2 * MOST),
        (failure(504), 2 * MOST),
        (failure(429), 0),
        (failure(400), 0),
    ],
)
def test_the_budget_counts_each_failed_attempt_that_was_paid_for(server, model, tmp_path, reply, cost):
    server.respond = lambda _: reply
    with pytest.raises(SelfshotError, match="The server"):
        model(token_budget=9999).generate([chat()])
    assert spent(tmp_path) == cost


def test_the_budget_bounds_retries_and_follows_a_limit_among_the_options(server, model):
    server.respond = lambda _: None
    with pytest.raises(SelfshotError, match="token_budget"):
        model(token_budget=MOST + 1).generate([chat()])
    with pytest.raises(SelfshotError, match=f"{MOST} of 5,000 spent"):
        model(token_budget=5000, request_options={"max_completion_tokens": 5000}).generate([chat()])
    assert len(server.bodies) == 1


def test_a_slow_server_is_waited_for_as_long_as_set_and_is_charged(server, model, tmp_path):
    over = threading.Event()
    server.respond = lambda body: over.wait(20) and answer(body)
    with pytest.raises(SelfshotError, match=r"in 0.2 seconds: raise `request_timeout`"):
        model(request_timeout=0.2, token_budget=9999).generate([chat()])
    over.set()
    assert spent(tmp_path) == 2 * MOST


def using(**usage):
    return lambda body: (200, answer(body)[1] | {"usage": usage}, {})


def chats(count, lead=""):
    return [chat(f"{lead}{i}") for i in range(count)]


def test_the_budget_holds_across_jobs_and_a_higher_one_resumes(server, model):
    server.respond, jobs = using(prompt_tokens=100, completion_tokens=400), [chats(10, job) for job in "ab"]
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(model(token_budget=4000).generate, job) for job in jobs]
    assert all("raise `token_budget`" in str(future.exception()) for future in futures)
    with pytest.raises(SelfshotError, match="3,500 of 4,000 spent"):
        model(token_budget=4000).generate(jobs[0] + jobs[1])
    assert len(server.bodies) == 7  # an eighth call might have cost more than the 500 left
    model(token_budget=11000).generate(jobs[0] + jobs[1])
    assert len(server.bodies) == 20


def test_a_runs_models_share_one_budget_each_at_its_own_prices(server, model):
    server.respond = using(prompt_tokens=100, completion_tokens=500)
    shared = {"payer": model().settings.address, "cost_budget": 1, "price_input": 0}
    model(model="dear", price_output=600, **shared).generate(chats(2))
    with pytest.raises(SelfshotError, match=r"0\.95 of 1\.00 spent"):
        model(price_output=100, **shared).generate(chats(20))
    assert len(server.bodies) == 2 + 7


@pytest.mark.parametrize(
    "usage",
    [
        {},
        {"prompt_tokens": -500, "completion_tokens": -500},
        {"prompt_tokens": 10, "completion_tokens": -10},
        {"prompt_tokens": 10},
        {"prompt_tokens": "many", "completion_tokens": 1},
    ],
)
def test_usage_that_is_missing_or_cannot_be_true_is_charged_in_full(server, model, tmp_path, usage):
    server.respond = using(**usage)
    (outcome,) = model(token_budget=9999).generate([chat()])
    assert spent(tmp_path) == MOST and min(vars(outcome.cost).values()) == 0


@pytest.mark.parametrize(
    "cached",
    [
        {"prompt_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 40}},
        {"cache_read_input_tokens": 200, "cache_creation_input_tokens": 40, "prompt_tokens_details": None},
    ],
)
def test_cached_tokens_are_priced_as_the_server_reports_them(server, model, cached):
    server.respond = using(prompt_tokens=250, completion_tokens=5, **cached)
    prices = {"price_input": 1e6, "price_output": 2e6}
    for _ in range(2):
        assert model().generate([chat()])[0].cost == (cost := Cost(250, 5, 200, 40))
    assert Prices.of(model(**prices).settings).cost(cost) == 10 + 200 + 50 + 10
    given = model(**prices, price_cache_read=1e5, price_cache_write=2e6).settings
    assert Prices.of(given).cost(cost) == 10 + 20 + 80 + 10


def test_calls_in_flight_that_all_write_to_the_cache_stay_within_the_budget(server, model):
    prompt = MOST - 512 - 4
    server.respond = using(prompt_tokens=prompt, completion_tokens=1, cache_creation_input_tokens=prompt)
    with pytest.raises(SelfshotError, match="cost_budget"):
        model(price_input=1e6, price_output=0, cost_budget=4.5 * prompt).generate(chats(9))
    assert len(server.bodies) == 3


def test_reasoning_that_is_billed_beyond_the_limit_is_allowed_for_next_time(server, model):
    server.respond = using(prompt_tokens=10, completion_tokens=3000)
    with pytest.raises(SelfshotError, match="3,010 of 5,000"):
        model(token_budget=5000, concurrency=1).generate(chats(2))


def test_a_budget_is_refused_where_a_reply_has_no_limit(model):
    with pytest.raises(SelfshotError, match="No budget can hold"):
        model(token_budget=9999, request_options={"max_tokens": None})


def test_a_ledger_of_version_1_goes_on_and_a_damaged_one_stops_the_run(server, model, tmp_path):
    ledger = tmp_path / "replies" / model().settings.address / "budget.jsonl"
    write_records(ledger, "tokens", [700, 300])
    model(token_budget=9999).generate([chat()])
    assert spent(tmp_path) == 1015
    for content in (ledger.read_bytes()[:-4], b""):
        ledger.write_bytes(content)
        with pytest.raises(SelfshotError, match=r"spent is not known.*counts from zero"):
            model(token_budget=9999).generate([chat("other")])
    assert len(server.bodies) == 1
