"""Text as vectors, from a Hugging Face encoder."""

import hashlib
import json
import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats
from worstoff.data.columns import (
    as_column,
    factorize,
    is_frame,
    named_columns,
    require_columns,
    vector_names,
    with_vectors,
)
from worstoff.errors import InputError, check_number, listed, require_extra
from worstoff.files import PathLike
from worstoff.progress import progress_bars
from worstoff.torch.devices import choose_device

DEFAULT_ENCODER = "distilbert/distilbert-base-uncased"


class TextEmbedder(TransformerMixin, BaseEstimator):
    """Turn each text into the mean of an encoder's last hidden states. Nothing is learnt.

    It needs the extra `worstoff[text]`. A missing text counts as an empty one.

    Parameters
    ----------
    model : str or path, default "distilbert/distilbert-base-uncased"
        A name on the Hugging Face hub, or a folder. Only safetensors weights are read, and no code
        that comes with a model is run.
    columns : list of str, optional
        The text columns of a data frame. The result is then a data frame, with each replaced by
        NAME[0], NAME[1] and so on. By default X is one column of text, and the result an array.
    max_length : int, default 256
        Longer texts are cut after this many tokens, or at the encoder's own limit.
    batch_size : int, default 32
    cache : path, optional
        A folder in which to keep the vectors for next time. It holds hashes of the texts.
    device : str, default "auto"
    verbose : bool, default False

    Attributes
    ----------
    fingerprint_ : str
        A hash of the encoder's weights and words. If the name comes to mean others, `transform`
        raises, since a model that was trained on the old vectors would be wrong on the new.
    width_ : int

    Examples
    --------
    >>> from worstoff.torch import TextEmbedder
    >>> TextEmbedder().fit_transform(["Loved it.", "Broke in a week."]).shape  # doctest: +SKIP
    (2, 768)
    """

    fingerprint_: str
    width_: int

    def __init__(
        self,
        model: PathLike = DEFAULT_ENCODER,
        *,
        columns: Any = None,
        max_length: int = 256,
        batch_size: int = 32,
        cache: PathLike | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.columns = columns
        self.max_length = max_length
        self.batch_size = batch_size
        self.cache = cache
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the encoder, and note which it is."""
        encoder = self._encoder()
        self.fingerprint_, self.width_ = encoder.fingerprint, encoder.network.config.hidden_size
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if self.columns is None:
            return self._embed(as_column(X, "X"), "X")
        if not is_frame(X):
            raise InputError("With columns, X must be a data frame. For one column, leave it out.")
        found = named_columns(X, "X")
        require_columns(found, self.column_names)
        return with_vectors(
            X, {name: self._embed(found[name], f"Column {name!r}") for name in self.column_names}
        )

    @property
    def column_names(self) -> list[str]:
        return [self.columns] if isinstance(self.columns, str) else list(self.columns or ())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        given = ["text"] if input_features is None else list(input_features)
        texts = self.column_names or given
        kept = [] if input_features is None else [name for name in given if name not in texts]
        added = [each for name in texts for each in vector_names(name, self.width_)]
        return np.array(kept + added, dtype=object)

    def _encoder(self) -> "_Encoder":
        check_number("max_length", self.max_length, 3, whole=True)
        check_number("batch_size", self.batch_size, 1, whole=True)
        saved = sorted(each.stat().st_mtime_ns for each in Path(self.model).glob("*.safetensors"))
        return _load(str(self.model), choose_device(self.device), tuple(saved))

    def _embed(self, column: Any, argument: str) -> Floats:
        encoder = self._encoder()
        if encoder.fingerprint != self.fingerprint_:
            raise InputError(
                f"The encoder {str(self.model)!r} has other weights than when this was fitted. "
                f"Point `model` to a copy of the old ones, or fit again."
            )
        codes, levels = factorize(column, argument)
        texts = [
            "" if level is None else str(level).encode(errors="replace").decode()
            for level in levels
        ]
        keys = [
            hashlib.sha256(f"{self.fingerprint_} {self.max_length} {text}".encode()).digest()
            for text in texts
        ]
        vectors = np.empty((len(texts), self.width_), np.float32)
        with closing(self._open_cache()) as cache, progress_bars(self.verbose) as progress:
            new = []
            for index, key in enumerate(keys):
                if known := cache.execute(
                    "SELECT vector FROM kept WHERE key = ?", [key]
                ).fetchone():
                    vectors[index] = np.frombuffer(known[0], "<f4")
                else:
                    new.append(index)
            tokens = encoder.tokens([texts[index] for index in new], self.max_length)
            # Texts of like length go together, so that little is spent on padding.
            order = np.argsort([-len(each) for each in tokens], kind="stable")
            for start in range(0, len(new), self.batch_size):
                batch = order[start : start + self.batch_size]
                rows = [new[each] for each in batch]
                vectors[rows] = encoder.embed([tokens[each] for each in batch])
                if self.cache is not None:
                    with cache:
                        pairs = [(keys[row], vectors[row].astype("<f4").tobytes()) for row in rows]
                        cache.executemany("REPLACE INTO kept VALUES (?, ?)", pairs)
                progress("Texts", start + len(batch), len(new))
        return vectors[codes]

    def _open_cache(self) -> sqlite3.Connection:
        path: PathLike = ":memory:"
        if self.cache is not None:
            path = Path(self.cache).expanduser() / "vectors.sqlite"
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            cache = sqlite3.connect(path, timeout=60)
            cache.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, vector BLOB)")
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"The cache {path} cannot be used ({error}). Name another.") from error
        return cache


class _Encoder(NamedTuple):
    tokenizer: Any
    network: Any
    fingerprint: str

    def tokens(self, texts: list[str], max_length: int) -> list[list[int]]:
        positions = getattr(self.network.config, "max_position_embeddings", max_length)
        longest = min(max_length, self.tokenizer.model_max_length, positions)
        found = (
            self.tokenizer(texts, truncation=True, max_length=longest).input_ids if texts else []
        )
        return [each or [0] for each in found]

    @torch.no_grad()
    def embed(self, tokens: list[list[int]]) -> Floats:
        device, padding = self.network.device, self.tokenizer.pad_token_id or 0
        rows = [torch.tensor(each) for each in tokens]
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, padding).to(device)
        mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(each) for each in rows], True)
        mask = mask.to(device)
        states = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        return ((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).numpy(force=True)


@lru_cache(maxsize=1)
def _load(name: str, device: torch.device, saved_at: tuple[int, ...]) -> _Encoder:
    """`saved_at` only tells a folder's new weights from its old."""
    require_extra("transformers", "text", "Embedding text")
    from transformers import AutoModel, AutoTokenizer, logging

    # It would list the weights of the language-model head, which an encoder does not use.
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network, loading = AutoModel.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except Exception as error:  # The hub, the tokenizer and the weights each have their own.
        is_lost = name.startswith((".", "/", "~")) and not Path(name).is_dir()
        cause = "there is no such folder." if is_lost else str(error).partition("\n")[0]
        raise InputError(f"The encoder {name!r} cannot be loaded: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
    # What is missing is filled in at random, which is harmless only in the unused pooler.
    if lacking := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise InputError(f"The encoder {name!r} lacks the weights {listed(lacking, most=3)}.")
    if len(vocabulary := tokenizer.get_vocab()) <= len(tokenizer.all_special_tokens):
        raise InputError(f"The encoder {name!r} has no vocabulary. Save its tokenizer there too.")
    digest = hashlib.sha256(json.dumps(vocabulary, sort_keys=True).encode())
    for key, weights in network.named_parameters():
        if key not in loading["missing_keys"]:
            digest.update(weights.detach().contiguous().numpy())
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    return _Encoder(tokenizer, network.to(device).eval(), digest.hexdigest())
