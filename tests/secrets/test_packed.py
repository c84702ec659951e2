import bz2
import gzip
import io
import lzma
import pickle
import random
import tarfile
import tracemalloc
import zipfile
import zlib

import numpy
import pytest
import zstandard

from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.store import codec

KEY, HIDDEN = b"Cn4ry" + b"0123456789abcdefXYZ", b"__secret_KEY__"
TEXT = b"some words, " * 20 + b"key %b\n" + b"and more. " * 20


def hide(data):
    return unpacking.rewrite(data, hide).replace(KEY, HIDDEN)


def zipped(content, method=zipfile.ZIP_DEFLATED, name="a.txt"):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("first"), b"harmless " * 9, method)
        archive.writestr(zipfile.ZipInfo(name), content, method)
    return stream.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.read("first") == b"harmless " * 9
        return archive.read("a.txt")


def tarred(content, mode="w", name="a.txt"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as archive:
        for each, data in ((name, content), ("last", b"harmless")):
            member = tarfile.TarInfo(each)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def untarred(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert archive.extractfile("last").read() == b"harmless"
        return archive.extractfile("a.txt").read()


def gzipped(content):
    return gzip.compress(content, mtime=7)


def uploaded(content):
    return b'--b\r\nname="a"\r\n\r\n1\r\n--b\r\nname="f"\r\n\r\n%b\r\n--b--\r\n' % content


def wide(encoding):
    return (
        lambda content: ("\ufeff" + content.decode()).encode(encoding),
        lambda data: data.decode(encoding)[1:].encode(),
    )


FORMATS = {
    "gzip": (gzipped, gzip.decompress),
    "members": (lambda content: gzipped(content[:250]) + gzipped(content[250:]), gzip.decompress),
    **{f"zlib {n}": (lambda content, n=n: zlib.compress(content, n), zlib.decompress) for n in (0, 3, 6, 9)},
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lzma.compress, lzma.decompress),
    "lzma": (lambda content: lzma.compress(content, lzma.FORMAT_ALONE), lzma.decompress),
    "zstd": (zstandard.compress, zstandard.decompress),
    **{f"zip {n}": (lambda content, n=n: zipped(content, n), unzipped) for n in (0, 8, 12, 14)},
    "tar": (tarred, untarred),
    "tar.xz": (lambda content: tarred(content, "w:xz"), untarred),
    "nested": (
        lambda content: gzipped(tarred(zipped(bz2.compress(content)))),
        lambda data: bz2.decompress(unzipped(untarred(data))),
    ),
    "multipart": (
        lambda content: uploaded(zlib.compress(content)),
        lambda data: zlib.decompress(data.split(b"\r\n\r\n", 2)[2].removesuffix(b"\r\n--b--\r\n")),
    ),
    "after a script": (lambda content: b"#!/bin/sh\n" + zipped(content), unzipped),
    "stored zip": (
        lambda content: gzip.compress(zipped(content), 0, mtime=7),
        lambda data: unzipped(gzip.decompress(data)),
    ),
    "many zips": (lambda content: zipped(b"") * 20 + zipped(content), unzipped),
    "pickle": (
        lambda content: pickle.dumps([1, content.decode(), b"x"]),
        lambda data: pickle.loads(data)[1].encode(),
    ),
    "amid text": (lambda content: b"<%b>" % gzipped(content), lambda data: gzip.decompress(data[1:-1])),
    **{name: wide(name) for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")},
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_secret_is_replaced_and_the_format_kept(name):
    pack, unpack = FORMATS[name]
    data, harmless = pack(TEXT % KEY), pack(TEXT % b"none")
    assert unpacking.may_hold(codec.encode({"body": data}))
    assert unpack(hide(data)) == TEXT % HIDDEN
    assert unpacking.rewrite(harmless, hide) is harmless
    assert (
        unpacking.contents(hide(data))
        == unpacking.contents(pack(TEXT % HIDDEN))
        != unpacking.contents(harmless)
    )
    assert unpacking.would_change([data[:99], data[99:]], len(data), hide)
    assert not unpacking.would_change([harmless], len(harmless), hide)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_names_are_searched_and_compared(pack):
    hidden = hide(pack(b"text", name=KEY.decode()))
    assert unpacking.contents(hidden) == unpacking.contents(pack(b"text", name=HIDDEN.decode()))
    assert unpacking.contents(hidden) != unpacking.contents(pack(b"text", name="other"))


@pytest.mark.parametrize("name", ["gzip", "zlib 6", "xz", "zip 8", "tar.xz"])
@pytest.mark.parametrize("harm", [lambda data: data[:-3], lambda data: data[:-3] + b"???"])
def test_damaged_data_is_searched_as_far_as_it_goes(name, harm):
    data, seen = harm(FORMATS[name][0](TEXT % KEY)), []

    def look(content):
        seen.append(content)
        return unpacking.rewrite(content, look)

    look(hide(data))
    assert any(HIDDEN in each for each in seen) and not any(KEY in each for each in seen)


def test_no_damage_makes_it_fail():
    chance = random.Random(1)
    for pack, _ in FORMATS.values():
        whole = pack(TEXT % KEY)
        for _ in range(12):
            data = bytearray(whole[: chance.choice([None, chance.randrange(1, len(whole))])])
            data[chance.randrange(len(data))] = chance.randrange(256)
            unpacking.contents(hide(bytes(data)))


def test_text_that_only_seems_packed_is_left_alone():
    for text in (b"x^2 + y^2 is a circle", b"BZh91AY&SY is magic", b"--b\r\n\r\nx^2\r\n--b--"):
        assert unpacking.rewrite(text, hide) is text
    assert unpacking.contents(b"x^2 + y^2 is a circle") is None


@pytest.mark.parametrize("pack", [gzipped, zipped, zstandard.compress])
def test_large_content_is_searched_in_bounded_memory(pack, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_HELD", 1 << 20)
    harmless, secret = pack(bytes(12 << 20)), pack(bytes(3 << 20) + gzipped(TEXT % KEY))
    tracemalloc.start()
    try:
        assert unpacking.rewrite(harmless, hide) is harmless
        assert pack is zstandard.compress or tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    with pytest.raises(Unsearchable, match="holds a secret"):
        hide(secret)


def test_a_bomb_fails_closed(monkeypatch):
    monkeypatch.setattr(unpacking, "_ALLOWANCE", 1 << 20)
    with pytest.raises(Unsearchable, match="too much"):
        hide(gzipped(gzipped(bytes(1 << 20)) * 50))
    data = TEXT
    for _ in range(20):
        data = gzipped(data)
    with pytest.raises(Unsearchable, match="too many times"):
        hide(data)
    assert gzip.decompress(hide(gzipped(KEY))) == HIDDEN


@pytest.mark.parametrize("kind", [bytes.decode, bytes])
def test_an_array_of_strings_is_rewritten_as_numpy_would_make_it(kind):
    def array(key):
        return codec.encode(numpy.array([[kind(b"a"), kind(b"key " + key)]]))

    for new in (HIDDEN, HIDDEN * 3):
        changed = codec.rewrite(array(KEY), lambda text, *_, new=new: text.replace(kind(KEY), kind(new)))
        assert len(codec.to_json(changed)["value"][0]) == 2
        assert changed == array(new) and codec.decode(changed)[0, 1] == kind(b"key " + new)
