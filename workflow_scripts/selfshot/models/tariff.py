"""What a model's work costs its user, as one number: money, tokens or time."""

from dataclasses import dataclass
from typing import Literal

from selfshot.models.requests import Cost
from selfshot.models.served.budget import Prices, money
from selfshot.models.settings import ModelSettings

PROMPT_TIME = 0.4  # of a local prompt token, in forward passes, by benchmarks/prompt_time.py


@dataclass(frozen=True)
class Tariff:
    """Time is reckoned from counts, in forward passes, so that it is the same in every run."""

    unit: Literal["money", "tokens", "passes"] = "passes"
    prices: Prices | None = None

    @classmethod
    def of(cls, settings: ModelSettings) -> "Tariff":
        prices = Prices.of(settings)
        if prices and (prices.prompt or prices.written):
            return cls("money", prices)
        return cls("tokens" if settings.base_url else "passes")

    def cost(self, tokens: Cost) -> float:
        if self.prices:
            return self.prices.cost(tokens)
        return tokens.written + tokens.prompt * (PROMPT_TIME if self.unit == "passes" else 1)

    @property
    def heading(self) -> str:
        return "cost at your prices" if self.prices else f"cost in {self.unit}"

    @property
    def meaning(self) -> str:
        return {
            "money": "Cost is what the server billed, at your prices.",
            "tokens": "Cost is all the tokens that the server was sent, in every call, and wrote.",
            "passes": f"Cost is time, in forward passes, with a prompt token as {PROMPT_TIME} of one.",
        }[self.unit]

    def figure(self, cost: float) -> str:
        return money(cost) if self.prices else f"{cost:,.0f}"

    def words(self, cost: float) -> str:
        units = {"money": "at your prices", "tokens": "tokens in all", "passes": "passes' time"}
        return f"{self.figure(cost)} {units[self.unit]}"
