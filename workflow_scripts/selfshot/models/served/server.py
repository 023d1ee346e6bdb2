"""A server, and which model it serves. No model is ever given another's stored replies."""

import logging
import threading
import time
from dataclasses import replace
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.models.served import storage
from selfshot.models.served.bodies import check_options
from selfshot.models.served.client import CallError, Client
from selfshot.models.served.connection import SetupError, check_address
from selfshot.models.served.listing import Listing, read_listing
from selfshot.models.served.remedies import AGAIN
from selfshot.models.settings import ModelSettings

log = logging.getLogger(__name__)

TRUSTED_SECONDS = 60  # after which the server is asked again, before the next call


def require_distinct(one: ModelSettings, other: ModelSettings) -> None:
    """Of two opened models: llama-server answers to any name with the one that it has."""
    is_same = (one.base_url, one.account) == (other.base_url, other.account)
    if is_same and one.model != other.model and (one.account or "").startswith("llamacpp"):
        raise SelfshotError(
            f"The server at {one.base_url} answers to {one.model} and {other.model} with the same model: "
            "serve each at an address of its own."
        )


class Server:
    """With a store, opening it asks for the server's account of its model, unless the settings have one."""

    def __init__(self, settings: ModelSettings) -> None:
        check_address(settings)
        check_options(settings)
        self.settings, self.client = settings, Client(settings)
        self._listing: Listing | None = None
        self._failure: CallError | None = None
        self._asking, self._asked_at = threading.Lock(), 0.0
        if settings.store and settings.account is None:
            self.settings = self._identified()
        self.store_key = storage.store_key(self.settings)
        self.key = digest(storage.server_key(settings), self.settings.account or None)

    def account(self) -> str:
        return self.listing().account if self.settings.account is None else self.settings.account

    def listing(self, stopped: threading.Event | None = None, *, patient: bool = True) -> Listing:
        """Call it before whatever will be stored. Without patience, a server that is down is not awaited."""
        stopped, earlier = stopped or threading.Event(), self._failure
        with self._asking:
            if self._listing is None or time.monotonic() - self._asked_at > TRUSTED_SECONDS:
                if self._failure and self._failure is not earlier:
                    raise self._failure  # this thread has waited through another's retries
                try:
                    listing = self._ask(stopped, patient=patient)
                except CallError as error:
                    self._failure = error if patient and not stopped.is_set() else None
                    raise
                if listing.account and self.settings.account is not None:
                    self._require_same(listing.account)
                self._listing, self._asked_at = listing, time.monotonic()
            return self._listing

    def _ask(self, stopped: threading.Event, *, patient: bool) -> Listing:
        settings = self.settings

        def get(path: str) -> Any:
            try:
                return self.client.ask(path, None, stopped, patient=patient)
            except CallError as error:
                if error.may_pass or error.status == 401 or path == "/models":
                    raise
                return None  # a gateway may let only /v1 through

        try:
            listing = read_listing(settings, get)
        except CallError as error:
            if error.may_pass or settings.server:
                raise
            return Listing(settings.model)  # a key may be allowed completions, and not the list
        storage.note(settings, listing)
        return listing

    def _require_same(self, account: str) -> None:
        now = storage.store_key(replace(self.settings, account=account))
        if now != self.store_key or self.settings.account not in ("", account):
            raise SelfshotError(
                f"The server at {self.settings.base_url} serves another model than when this command began: "
                f"{AGAIN}, which keeps each model's replies apart."
            )

    def _identified(self) -> ModelSettings:
        account, unasked = "", False
        try:
            account = self.listing(patient=False).account
        except (CallError, SetupError) as error:
            if isinstance(error, CallError) and error.may_pass and not error.is_down:
                raise  # it may be loading another model
            unasked = True
        if not account and (account := storage.last_account(self.settings)):
            unasked = True
            log.warning(
                "The server at %s cannot be asked which model it serves, so stored results are those of the "
                "one that it served last.",
                self.settings.base_url,
            )
        return replace(self.settings, account=account, unasked=unasked)
