"""Typed values as bytes, and back. docs/values.md gives the types and the format."""

from redrive.store.codec.comparing import MISSING, Difference, differences, other_zeros
from redrive.store.codec.decoder import decode
from redrive.store.codec.encoder import already_encoded, encode, encode_result, snapshot
from redrive.store.codec.json_form import to_json
from redrive.store.codec.pydantic_types import SECRET
from redrive.store.codec.registry import register, register_default
from redrive.store.codec.stand_ins import Owner, as_owner, by_type, left_out
from redrive.store.codec.strings import blank_error, only_text, rewrite, texts_in
from redrive.store.codec.wire import Undecodable, Unencodable

__all__ = [
    "MISSING",
    "SECRET",
    "Difference",
    "Owner",
    "Undecodable",
    "Unencodable",
    "already_encoded",
    "as_owner",
    "blank_error",
    "by_type",
    "decode",
    "differences",
    "encode",
    "encode_result",
    "left_out",
    "only_text",
    "other_zeros",
    "register",
    "register_default",
    "rewrite",
    "snapshot",
    "texts_in",
    "to_json",
]
