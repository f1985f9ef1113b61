"""A language model: feeding it tokens, and generating."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._library import Diag, Handle, Options, Progress, encode, ffi, lib
from .arrays import DTYPES, Array, dense
from .errors import InputError
from .model import Model
from .reports import Report


class LanguageModel(Model):
    """What `compile` gives for a GGUF file, or for a program that was made from one.

    It holds one sequence of tokens, which calls add to. The options `temperature`, `top_k`, `top_p`
    and `seed` of `compile` say how it picks them.
    """

    def __init__(
        self, executable: Handle, settings: Mapping[str, Any], tokenizer: Path | None
    ) -> None:
        super().__init__(executable, settings)
        options = Options(settings)
        generator = self._runner.call(lib.irc_generator_new, options.pointer)
        self._generator = Handle(generator, lib.irc_generator_free, self._runner.handle)
        self._tokenizer_path = tokenizer
        self._tokenizer: Handle | None = None
        self.vocabulary: int = lib.irc_generator_vocabulary(generator)
        self.context: int = lib.irc_generator_context(generator)

    def _with_tokenizer(self, function: Any, *arguments: Any) -> Any:
        if self._tokenizer_path is None:
            raise InputError("text needs a tokenizer: compile with tokenizer= and a GGUF file")
        if self._tokenizer is None:
            loaded = Diag().call(lib.irc_tokenizer_load, encode(self._tokenizer_path))
            self._tokenizer = Handle(loaded, lib.irc_tokenizer_free)
        return function(self._tokenizer.pointer, *arguments)

    def tokenize(self, prompt: str, markers: bool = True) -> list[int]:
        """`markers` adds the tokens that the model expects round a whole prompt."""
        data, count, diag = prompt.encode(), ffi.new("size_t *"), Diag()
        with self._runner.lock:
            ids = diag.call(
                self._with_tokenizer, lib.irc_tokenizer_encode, data, len(data), markers, count
            )
            return list(ids[0 : count[0]]) if count[0] else []

    @property
    def length(self) -> int:
        """The tokens that it holds."""
        return lib.irc_generator_length(self._generator.pointer)

    def _feed(self, tokens: Any, every: bool) -> Array:
        ids = dense(tokens, DTYPES["i32"], "the input 'tokens'")
        if ids.size == 0 or ids.size != max(ids.shape, default=1):
            raise InputError(f"the input 'tokens' is one sequence, not the shape {list(ids.shape)}")
        logits = np.empty((ids.size if every else 1, self.vocabulary), np.float32)
        generator, into = self._generator.pointer, ffi.from_buffer("float[]", logits)
        with self._runner.lock:
            data = ffi.from_buffer("int32_t[]", ids)
            self._runner.diag.call(
                lib.irc_generator_feed, generator, data, ids.size, into if every else ffi.NULL
            )
            self._runner.chosen = ""
            ffi.memmove(logits[-1], lib.irc_generator_logits(generator), logits[-1].nbytes)
        return logits

    def __call__(self, /, tokens: Any) -> list[Array]:  # type: ignore[override]
        """Adds tokens, and returns the last one's logits; with logits="all", each one's."""
        return [self._feed(tokens, self._runner.settings.get("logits") == "all")]

    def generate_tokens(self, tokens: Any, count: int) -> Iterator[int]:
        """Adds tokens, then picks and adds `count` more."""
        self._feed(tokens, False)
        for _ in range(count):
            with self._runner.lock:
                token = self._runner.diag.call(lib.irc_generator_sample, self._generator.pointer)
                self._feed([token], False)
            yield token

    def generate(self, prompt: str, count: int = 128) -> Iterator[str]:
        """Starts afresh, and yields the continuation in pieces, until the model ends it."""
        self.reset()
        size = ffi.new("size_t *")

        def decode(token: int) -> str:
            piece = Diag().call(self._with_tokenizer, lib.irc_tokenizer_decode, token, size)
            return ffi.unpack(piece, size[0]).decode()

        ids = self.tokenize(prompt)
        decode(-1)  # a continuation that was left unfinished may have ended within a character
        for token in ids:
            decode(token)
        for token in self.generate_tokens(ids, count):
            if self._with_tokenizer(lib.irc_tokenizer_ends_text, token):
                break
            yield decode(token)
        yield decode(-1)

    def rewind(self, length: int) -> None:
        """Forgets all but the first tokens."""
        with self._runner.lock:
            lib.irc_generator_rewind(self._generator.pointer, length)

    def reset(self) -> None:
        self.rewind(0)

    def report(  # type: ignore[override]
        self, *, options: Mapping[str, Any] | None = None, progress: Progress | None = None
    ) -> Report:
        """Measures prefill and decode on seeded tokens, which take the sequence's place."""
        with self._runner.lock:
            self.reset()
            self._runner.choose("")
            return self._runner.measure(options or {}, progress)
