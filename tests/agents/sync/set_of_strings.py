"""The hash seed is restored. [erratic]"""

import kit

for word in {"the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"}:
    print(kit.lookup(word))
