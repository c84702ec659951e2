"""The hash seed is restored. [varies]"""

import kit

for word in set("the quick brown fox jumps over a lazy dog".split()):
    print(kit.lookup(word))
