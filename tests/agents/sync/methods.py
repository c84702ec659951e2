"""Methods are tools too. `self` and clients are logged by their type alone. [warns]"""

import dataclasses
import threading

import kit

import redrive


@dataclasses.dataclass
class Shop:
    orders: int = 0

    @redrive.tool
    def order(self, item, client):
        kit.touch()
        self.orders += 1
        return f"{item} is order {self.orders}"

    @redrive.tool(effect="read")
    @classmethod
    def name(cls):
        return cls.__name__

    @staticmethod
    @redrive.tool(effect="read")
    def hours(*days, **options):
        return days, options


shop = Shop()
print(
    shop.order("tea", object()), shop.order("jam", threading.Lock()), Shop.name(), shop.hours(1, 2, late=True)
)
