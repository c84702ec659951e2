"""Takes a bundle apart, and puts it together with every hash that has no key made to agree."""

import hashlib
import json

from redrive.store.format import chain
from redrive.store.runs import Store


def parts(bundle):
    """Its header's object, and its blocks."""
    with Store(".").open(bundle) as log:
        return json.loads(bundle.read_bytes().split(b"\n")[1]), [link.block for link in log.chain()]


def with_checksum(body):
    return body + hashlib.sha256(body).digest()


def forged(about, blocks):
    tip, stream = chain.Tip(), bytearray()
    for block in blocks:
        header = chain._header(block)
        tip = tip.after(header, block)
        stream += chain.Link(header, block, tip).stored()
    about = about | {"head": tip.head.hex(), "length": len(stream)}
    return with_checksum(f"redrive bundle 1\n{json.dumps(about)}\n".encode() + stream)
