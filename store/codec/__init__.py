"""Typed values as bytes, and back. docs/values.md gives the types and the format."""

from redrive.store.codec.comparing import MISSING, Difference, differences
from redrive.store.codec.decoder import decode
from redrive.store.codec.encoder import encode, encode_result, snapshot
from redrive.store.codec.json_form import to_json
from redrive.store.codec.pydantic_types import SECRET
from redrive.store.codec.registry import register
from redrive.store.codec.rewriting import blank_error, rewrite
from redrive.store.codec.stand_ins import by_type
from redrive.store.codec.texts import only_text, texts_in
from redrive.store.codec.wire import Undecodable, Unencodable

__all__ = [
    "MISSING",
    "SECRET",
    "Difference",
    "Undecodable",
    "Unencodable",
    "blank_error",
    "by_type",
    "decode",
    "differences",
    "encode",
    "encode_result",
    "only_text",
    "register",
    "rewrite",
    "snapshot",
    "texts_in",
    "to_json",
]
