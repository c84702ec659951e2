"""Uses each way of calling that gRPC's blocking client has, from several threads and a tool."""

import os
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import status_pb2
from shop_protocol import Order, Stub, credentials

import redrive


class Counting(grpc.UnaryUnaryClientInterceptor):
    calls = 0

    def intercept_unary_unary(self, continuation, details, request):
        self.calls += 1
        return continuation(details, request)


channel = grpc.secure_channel(os.environ["SHOP"], credentials())
grpc.channel_ready_future(channel).result(timeout=20)
shop, intercepted = Stub(channel), Stub(grpc.intercept_channel(channel, counting := Counting()))


@redrive.tool
def audit(text):
    return shop.Pay(Order(text=text)).weight


def orders(*texts):
    return (Order(text=text, cents=500) for text in texts)


def buy(text):
    paid = intercepted.Pay(
        Order(text=text), metadata=[("x-api-key", os.environ["SHOP_OTHER"]), ("till", "1")]
    )
    listed = [each.weight for each in shop.List(Order(parts=orders(*"abc")))]
    return paid.weight, listed, shop.Total(orders(*"de")).cents, audit(text)


def messages():
    order = Order(sizes=["LARGE", 7], labels=dict.fromkeys("abcdefgh", 1), photo=b"\xff", parts=[Order()])
    order.extra.Pack(Order(text="a gift"))
    order.notes.update({"none": None, "list": [1, {}]})
    # A field that only a newer version of the message has.
    order.MergeFromString(b"\xf8\x01\x05")
    reply, call = shop.Price.with_call(order)
    print(reply, list(reply.labels), b"\xf8\x01\x05" in reply.SerializeToString(), type(call))
    print(call.code(), call.initial_metadata(), call.trailing_metadata(), shop.Json({"cents": 5}))


def futures():
    is_done = threading.Event()
    future = shop.Pay.future(Order(text="tea"), timeout=20)
    future.add_done_callback(lambda its: (print(its.result().weight), is_done.set()))
    is_done.wait()
    polled = shop.Total.future(orders(*"ab"))
    while not polled.done():
        time.sleep(0.005)
    print(polled.result().cents, polled.cancel(), future.time_remaining(), shop.Total.with_call(orders())[1])
    hung = shop.Pay.future(Order(text="hang"))
    try:
        hung.result(timeout=0.02)
    except grpc.FutureTimeoutError:
        print(hung.cancel(), hung.cancelled(), hung.code())


def conversation():
    said = queue.Queue()
    replies = shop.Chat(iter(said.get, None))
    for order in orders(*"ab"):
        said.put(order)
        print(next(replies).weight)
    said.put(None)
    print(replies.initial_metadata(), list(replies), replies.code(), replies.trailing_metadata())
    # It is dropped before its end.
    print(next(shop.List(Order(parts=orders("a", "hang")))).text)


def failures():
    for attempt in (
        lambda: intercepted.Pay(Order(text="refuse")),
        lambda: shop.Pay(Order(text="hang"), timeout=0.05),
        lambda: shop.Pay.future(Order(text="refuse")).result(),
        lambda: [print(each.weight) for each in shop.List(Order(parts=orders("a", "refuse")))],
        lambda: shop.Total(orders("a", "refuse", "b")),
        lambda: shop.Total(Order(cents=1 // n) for n in (1, 0)),
        lambda: shop.Pay("no order"),
        lambda: channel.unary_unary("/shop.Shop/Json", None, int)(b"no number"),
        lambda: audit("refuse"),
    ):
        try:
            attempt()
        except grpc.RpcError as error:
            print(type(error), error.code(), error.details())
            for key, value in error.trailing_metadata():
                print(key, status_pb2.Status.FromString(value).code if "details" in key else value)


with channel:
    with ThreadPoolExecutor(3) as pool:
        print(list(pool.map(buy, "xyz")), counting.calls)
    for part in (messages, futures, conversation, failures):
        part()
