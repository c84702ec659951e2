"""All the text inside an encoded value, found several times faster than it could be rewritten."""

from redrive.store.codec.wire import Node, Tree, load, malformed

# CBOR's major types.
_BYTES, _TEXT = 2, 3
_TEXTLESS = frozenset({int, float, bool, type(None)})


def only_text(encoded: bytes) -> tuple[bytes, bool] | None:
    """If the value is just a str or just bytes: those bytes, and whether it is a str."""
    major, size = divmod(encoded[0], 32)
    if major not in (_BYTES, _TEXT):
        return None
    # A size of 24 or more follows the first byte, in 1, 2, 4 or 8 of its own.
    return encoded[1 + (1 << size - 24 if size >= 24 else 0) :], major == _TEXT


def texts_in(encoded: bytes) -> tuple[list[str], list[bytes], set[str]]:
    """Its str values and keys, in order; its bytes values; and the names that any of them may stand under."""
    texts: list[str] = []
    blobs: list[bytes] = []
    names: set[str] = set()

    def walk(tree: Tree) -> None:
        cls = type(tree)
        if cls is dict:
            for key, item in tree.items():
                texts.append(key)
                if type(item) not in _TEXTLESS:
                    names.add(key)
                    texts.append(item) if type(item) is str else walk(item)
        elif cls is list:
            for item in tree:
                texts.append(item) if type(item) is str else walk(item)
        elif cls is str:
            texts.append(tree)
        elif cls is bytes:
            blobs.append(tree)
        elif cls is Node:
            names.update(tree.detail.get("names", ()))
            for key, _ in tree.body if tree.kind == "dict" else ():
                key = key.body if type(key) is Node else key
                if type(key) in (str, bytes):
                    names.add(key if type(key) is str else key.decode("latin-1"))
            walk(tree.body)
            walk(tree.fields)

    try:
        walk(load(encoded))
    except Exception as error:
        raise malformed(error) from error
    return texts, blobs, names
