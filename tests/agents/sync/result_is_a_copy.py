"""A result does not change under the agent when the tool's own list does. [varies] [warns]"""

import kit

import redrive

cart = []


@redrive.tool
def add(item):
    kit.touch()
    cart.append(item)
    return cart


first = add("tea")
print(add("jam"), first)
