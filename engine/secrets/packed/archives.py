"""Rewrites the members of tar, zip, multipart and pickle data. Each function gives None for other data."""

import copy
import io
import itertools
import re
import struct
import zlib
from typing import Any, Protocol

from redrive.engine.secrets.packed import compression
from redrive.engine.secrets.packed.compression import MAGIC, Format

_BOUNDARY = re.compile(rb"(?:\r\n)?(--[ -~]{1,200})\r\n")
_ZIP_END = b"PK\5\6"
_ZIP_METHODS = {8: compression.DEFLATE, 12: compression.BZ2, 14: compression.LZMA, 93: compression.ZSTD}
_ENCRYPTED, _SIZES_FOLLOW, _UTF_8 = 1, 8, 0x800
_PICKLE, _SMALL_PICKLE = (b"\x80\x04\x95", b"\x80\x05\x95"), 1 << 16
_STR, _BYTES = {1: b"\x8c", 4: b"X"}, {1: b"C", 4: b"B"}
# For each kind of step: how many bytes its length takes, and the codes of its kind by that number.
_PICKLED_TEXTS = {
    "SHORT_BINUNICODE": (1, _STR),
    "BINUNICODE": (4, _STR),
    "SHORT_BINBYTES": (1, _BYTES),
    "BINBYTES": (4, _BYTES),
    "BYTEARRAY8": (8, {8: b"\x96"}),
}
_TAR_BLOCK, _TAR_RECORD = 512, 10240


class Visitor(Protocol):
    """What is called for each part of an archive, and says what is to replace it."""

    def part(self, data: bytes) -> bytes:
        """What is to stand in place of a name or a content."""

    def compressed(self, form: Format, data: bytes) -> bytes | None:
        """The new content of one stream, or None if it stays as it is."""

    def note(self, *facts: object) -> None:
        """Is told what else a comparison must see, such as a file's mode."""


def is_tar(data: bytes) -> bool:
    return data.startswith((b"ustar\0", b"ustar  \0"), 257)


def rewrite_multipart(data: bytes, visitor: Visitor) -> bytes | None:
    if not (boundary := _BOUNDARY.match(data)):
        return None
    parts, taken, at = list[bytes](), 0, boundary.end(1)
    while (start := data.find(b"\r\n\r\n", at) + 4) > 3:
        at = data.find(b"\r\n" + boundary[1], start - 2)
        at = len(data) if at < 0 else max(at, start)
        if data.startswith(MAGIC, start) or is_tar(data[start : start + _TAR_BLOCK]):
            # A plain part stays with its headers, which may say that it is a password.
            parts += [data[taken:start], data[start:at]]
            taken = at
    return b"".join(map(visitor.part, [*parts, data[taken:]])) if parts else None


def rewrite_tar(data: bytes, visitor: Visitor) -> bytes | None:
    if not is_tar(data):
        return None
    import tarfile

    members = []
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(data), encoding="utf-8") as archive:
            while (member := archive.next()) and member.size >= 0:
                members.append((member, archive.offset))
    except (tarfile.TarError, ValueError, OverflowError, RecursionError):
        pass
    if not members:
        return None
    parts, taken = [], 0
    for member, end in members:
        visitor.note("tar", member.type, member.mode, member.uid, member.gid, member.mtime)
        content = data[member.offset_data : min(member.offset_data + member.size, end)]
        texts = [_bytes(text) for text in (member.name, member.linkname, member.uname, member.gname)]
        new_texts, new = [visitor.part(text) for text in texts], visitor.part(content)
        if (new_texts, new) == (texts, content):
            parts.append(data[taken:end])
        else:
            changed = copy.copy(member)
            changed.name, changed.linkname, changed.uname, changed.gname = map(_text, new_texts)
            changed.size += len(new) - len(content)
            changed.pax_headers = {
                name: value
                for name, value in member.pax_headers.items()
                if name not in ("path", "linkpath", "uname", "gname", "size")
            }
            padding = bytes(-len(new) % _TAR_BLOCK if end <= len(data) else 0)
            parts += [changed.tobuf(tarfile.PAX_FORMAT, "utf-8"), new, padding]
        taken = end
    whole, rest = b"".join(parts), data[taken:]
    if rest.strip(b"\0"):
        return whole + visitor.part(rest)
    if len(whole) != taken and rest and not len(data) % _TAR_RECORD:
        rest = bytes(2 * _TAR_BLOCK + -(len(whole) + 2 * _TAR_BLOCK) % _TAR_RECORD)
    return whole + rest


def zip_end(data: bytes, start: int) -> int | None:
    """Where the zip file that begins at `start` ends. It may have others in it, and after it."""
    at = start
    while 0 <= (at := data.find(_ZIP_END, at + 1)) <= len(data) - 22:
        size, offset, comment = struct.unpack_from("<IIH", data, at + 12)
        if size + offset in (at, at - start) or data.startswith(b"PK\6\7", at - 20):
            return at + 22 + int(comment)
    return None


def rewrite_zip(data: bytes, visitor: Visitor) -> bytes | None:
    if not (members := _zip_members(data)):
        return None
    old_comment = data[data.rfind(_ZIP_END) + 22 :]
    comment = visitor.part(old_comment)
    entries, has_changed = [], comment != old_comment
    for member in members:
        visitor.note("zip", member.date_time, member.external_attr)
        head = data[member.header_offset : member.header_offset + 30]
        name_at = member.header_offset + 30
        name = data[name_at : name_at + int.from_bytes(head[26:28], "little")]
        start = member.header_offset + compression.zip_header(head)
        stored = data[start : start + member.compress_size]
        texts = visitor.part(name), visitor.part(member.comment)
        if (content := _zip_content(member, stored, visitor)) is not None:
            member.CRC, member.file_size = zlib.crc32(content), len(content)
            member.compress_type, member.flag_bits = member.compress_type and 8, member.flag_bits & _UTF_8
            stored = compression.DEFLATE.compress(content, b"") if member.compress_type else content
        has_changed |= content is not None or texts != (name, member.comment)
        entries.append((member, head[10:14], *texts, stored))
    return _zip(entries, comment) if has_changed else data


def _zip_members(data: bytes) -> list[Any]:
    import zipfile

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, struct.error):
        return []
    offsets = [each.header_offset for each in members]
    are_there = min(offsets, default=None) == 0 and all(data.startswith(b"PK\3\4", at) for at in offsets)
    # Members that overlap make a bomb.
    return members if are_there and sum(each.compress_size for each in members) < len(data) else []


def _zip_content(member: Any, stored: bytes, visitor: Visitor) -> bytes | None:
    form = _ZIP_METHODS.get(member.compress_type)
    if form and not member.flag_bits & _ENCRYPTED:
        # Zip has a header of its own for LZMA, which lacks the size.
        return visitor.compressed(
            form, stored[4:9] + b"\xff" * 8 + stored[9:] if member.compress_type == 14 else stored
        )
    new = visitor.part(stored)
    return None if new == stored else new


def _zip(entries: list[tuple[Any, bytes, bytes, bytes, bytes]], comment: bytes) -> bytes:
    """Writes a zip file by hand, since `zipfile` cannot copy a member as it is stored."""
    body, directory = bytearray(), bytearray()
    for member, moment, name, remark, stored in entries:
        if member.file_size >> 32:
            raise compression.Unsearchable("a zip file that holds a secret is too large to pack again")
        sizes = struct.pack("<III", member.CRC, len(stored), member.file_size)
        shared = struct.pack("<HHH", member.extract_version, member.flag_bits, member.compress_type)
        shared += moment + sizes + struct.pack("<HH", len(name), len(member.extra))
        place = struct.pack("<HHHII", len(remark), 0, member.internal_attr, member.external_attr, len(body))
        maker = bytes([member.create_version, member.create_system])
        directory += b"PK\1\2" + maker + shared + place + name + member.extra + remark
        body += b"PK\3\4" + shared + name + member.extra + stored
        body += b"PK\7\x08" + sizes if member.flag_bits & _SIZES_FOLLOW else b""
    count = min(len(entries), 0xFFFF)
    end = _ZIP_END + struct.pack("<4xHHIIH", count, count, len(directory), len(body), len(comment))
    return bytes(body + directory + end + comment)


def rewrite_pickle(data: bytes, visitor: Visitor) -> bytes | None:
    """Rewrites a pickle's strings, and the lengths that it states. It is only parsed, and never loaded."""
    if not data.startswith(_PICKLE) or (len(data) > _SMALL_PICKLE and visitor.part(data[1:]) == data[1:]):
        return None
    import pickletools

    try:
        steps = [(step.name, at or 0) for step, _, at in pickletools.genops(data)]
    except (ValueError, OverflowError, MemoryError):
        return None
    stop = steps[-1][1] + 1
    new, frame, frame_end = bytearray(), 0, -1
    for (name, start), (_, end) in itertools.pairwise([*steps, ("", stop)]):
        piece = data[start:end]
        if name == "FRAME":
            frame, frame_end = len(new) + len(piece), end + int.from_bytes(piece[1:], "little")
        elif name in _PICKLED_TEXTS:
            size, codes = _PICKLED_TEXTS[name]
            if (text := visitor.part(piece[1 + size :])) != piece[1 + size :]:
                size = 8 if size == 8 else 1 if len(text) < 256 else 4
                piece = codes[size] + len(text).to_bytes(size, "little") + text
        else:
            visitor.note(piece)
        new += piece
        if end == frame_end:
            new[frame - 8 : frame] = (len(new) - frame).to_bytes(8, "little")
    return bytes(new) + visitor.part(data[stop:])


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
