"""Text to tokens and tokens to bytes, without importing torch or transformers."""

import functools
import json
import re
from dataclasses import dataclass

from tokenizers import Tokenizer

from selfshot.errors import SelfshotError
from selfshot.problems.replies.reasoning import TAG

# A byte-level tokenizer spells printable bytes as themselves, and the rest, in order, from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN1 = {0x100 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


@dataclass(frozen=True)
class ModelCard:
    """What a search needs to know besides the weights. It is stored, so stored searches start quickly."""

    name: str
    tokenizer: str  # in the tokenizers library's JSON
    end_tokens: tuple[int, ...]
    size: int  # logits per position, which may exceed the tokenizer's count
    limit: int  # positions
    window: int | None  # the length past which the model attends in another way
    beginning: tuple[int, ...] | None = None  # tokens that `tokenizer` omits; None if that was not looked up
    window_binds: bool = False  # if not, `window` may be a sliding one, which limits nothing


class Vocabulary:
    def __init__(self, card: ModelCard) -> None:
        self.card = card
        self._tokenizer = Tokenizer.from_str(card.tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = self._tokenizer.get_added_tokens_decoder()
        decoder = json.dumps(json.loads(card.tokenizer)["decoder"], ensure_ascii=False)
        if "ByteLevel" in decoder:
            spell = _byte_level
        elif "▁" in decoder:
            spell = _sentencepiece
        else:
            raise SelfshotError(
                f"The tokenizer of {card.name} is neither byte-level nor SentencePiece, so it cannot "
                "write indented code: choose another `model`."
            )
        # Each token's bytes in context. Special tokens, and ids that pad the model's output, have none.
        self.texts: dict[int, bytes] = {}
        for piece, token in self._tokenizer.get_vocab().items():
            if token < card.size and token in added and TAG.fullmatch(piece):
                self.texts[token] = piece.encode()  # even if special: a reply goes on after its reasoning
            elif token < card.size and token not in card.end_tokens:
                if token not in added:
                    self.texts[token] = spell(piece)
                elif not added[token].special:
                    self.texts[token] = piece.replace("▁", " ").encode()
        runs = (text for token, text in self.texts.items() if token not in added and not text.strip(b" "))
        self.spends_a_token_per_space = all(len(run) < 2 for run in runs)
        self.starting_with = functools.cache(self._starting_with)

    def encode(self, text: str, *, add_beginning: bool = True) -> list[int]:
        encoding = self._tokenizer.encode(text, add_special_tokens=add_beginning)
        tokens: list[int] = encoding.ids
        # Some tokenizers close the text too, but a context goes on.
        if len(tokens) > 1 and encoding.special_tokens_mask[-1]:
            tokens.pop()
        return [*(self.card.beginning or ()), *tokens] if add_beginning else tokens

    def _starting_with(self, start: bytes) -> tuple[int, ...]:
        return tuple(sorted(token for token, text in self.texts.items() if text.startswith(start)))


def _byte_level(piece: str) -> bytes:
    return piece.translate(_TO_LATIN1).encode("latin-1", errors="replace")


def _sentencepiece(piece: str) -> bytes:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(byte[1])
    return piece.replace("▁", " ").encode()
