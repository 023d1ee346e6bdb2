"""A served model's tokenizer: where it comes from, and whether the server reads tokens as it does."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.models.local.identity import resolve
from selfshot.models.local.vocabulary import ModelCard, Vocabulary
from selfshot.models.served.client import Client
from selfshot.models.served.listing import Listing
from selfshot.models.settings import ModelSettings

log = logging.getLogger(__name__)

COMPARED = 256  # tokens, from all over the vocabulary
LONGEST_CONTEXT = 2**20  # where neither the server nor the tokenizer gives one
_REMEDY = "set `tokenizer` to the hub name or folder of the model that it serves"


@dataclass(frozen=True)
class Source:
    """A tokenizer, and where to load it again for its chat template."""

    name: str
    revision: str | None
    card: ModelCard

    def settings(self, served: ModelSettings) -> ModelSettings:
        return _loading(served, self.name, self.revision)


def find_tokenizer(settings: ModelSettings, listing: Listing) -> Source:
    names = [settings.tokenizer] if settings.tokenizer else dict.fromkeys([*listing.sources, settings.model])
    for name in names:
        try:
            return _load(settings, name, listing)
        except SelfshotError as error:
            if "trust_remote_code" in str(error) and name in (settings.tokenizer, settings.model):
                raise
    raise SelfshotError(
        f"HPB on {settings.base_url} needs the model's tokenizer, and none loads from {' or '.join(names)}: "
        f"{_REMEDY}, and for a gated model HF_TOKEN."
    )


def check_tokenizer(settings: ModelSettings, source: Source, vocabulary: Vocabulary, client: Client) -> None:
    """Only ids travel, so the two need only agree on what each id spells. Decoders differ in spacing."""
    words = sorted(token for token, text in vocabulary.texts.items() if text.strip(b" ").isalnum())
    tokens = words[:: max(1, len(words) // COMPARED)]
    answer = client.ask("/detokenize", {"model": settings.model, "tokens": tokens}, threading.Event())
    fields = answer if isinstance(answer, dict) else {}
    theirs = next((fields[name] for name in ("prompt", "text", "content") if name in fields), None)
    if not isinstance(theirs, str):
        log.warning("The server has no /detokenize, so %s is taken for its tokenizer unchecked.", source.name)
    elif theirs.replace(" ", "").encode() != b"".join(map(vocabulary.texts.__getitem__, tokens)).replace(
        b" ", b""
    ):
        raise SelfshotError(
            f"The server at {settings.base_url} has another tokenizer than {source.name}: {_REMEDY}, "
            "and change `revision` if that model has changed."
        )


def _loading(served: ModelSettings, name: str, revision: str | None) -> ModelSettings:
    """Code runs only from a place that the user named, never from one that the server did."""
    trusted = served.trust_remote_code and name in (served.tokenizer, served.model)
    folder = Path(name).expanduser()
    model = str(folder) if folder.is_dir() else name
    return ModelSettings(model, revision, trust_remote_code=trusted, device="cpu", dtype="float32")


def _load(served: ModelSettings, name: str, listing: Listing) -> Source:
    settings = _loading(served, name, None)
    if not Path(settings.model).is_dir():
        settings = resolve(settings)  # to a commit, which jobs then load from the hub's cache
    from selfshot.models.local.loading import _lost_beginning, load_tokenizer

    tokenizer = load_tokenizer(settings)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelfshotError(f"{name} has no usable tokenizer.")
    card = ModelCard(
        name=served.model,
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        end_tokens=tuple(sorted(tokenizer.all_special_ids)),
        size=listing.size or len(tokenizer),
        limit=min(int(tokenizer.model_max_length), LONGEST_CONTEXT),
        window=None,
        beginning=_lost_beginning(tokenizer, settings),
    )
    return with_limit(Source(name, settings.revision, card), listing)


def with_limit(source: Source, listing: Listing) -> Source:
    return replace(source, card=replace(source.card, limit=listing.limit or source.card.limit))
