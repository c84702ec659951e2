"""Uses each way of calling that `grpc.aio` has, from several tasks and a tool."""

import asyncio
import os

import grpc
from shop_protocol import Order, Stub, credentials

import redrive


class Counting(grpc.aio.UnaryUnaryClientInterceptor):
    calls = 0

    async def intercept_unary_unary(self, continuation, details, request):
        self.calls += 1
        details.metadata.add("x-api-key", os.environ["SHOP_OTHER"])
        return await continuation(details, request)


class Passing(grpc.aio.StreamStreamClientInterceptor):
    async def intercept_stream_stream(self, continuation, details, requests):
        return await continuation(details, requests)


@redrive.tool
async def audit(text):
    return (await shop.Pay(Order(text=text))).weight


def orders(*texts):
    return [Order(text=text, cents=500) for text in texts]


async def slowly(*texts):
    for order in orders(*texts):
        await asyncio.sleep(0.001)
        yield order


async def everything(replies):
    return [each.weight async for each in replies]


async def buy(text):
    paid = await intercepted.Pay(Order(text=text))
    listed = await everything(shop.List(Order(parts=orders(*"abc"))))
    chatted = await everything(intercepted.Chat(slowly(*"fg")))
    return paid.weight, listed, chatted, (await shop.Total(slowly(*"de"))).cents, await audit(text)


async def conversation():
    call = shop.Chat()
    call.add_done_callback(lambda its: print("done", its.cancelled()))
    await call.wait_for_connection()
    for order in orders(*"ab"):
        await call.write(order)
        print((await call.read()).weight)
    await call.done_writing()
    print(await call.read(), await call.code(), await call.initial_metadata(), await call.trailing_metadata())
    total = shop.Total()
    await total.write(Order(cents=7))
    await total.done_writing()
    print((await total).cents, total)


async def cancellations():
    try:
        await asyncio.wait_for(shop.Pay(Order(text="hang")), 0.02)
    except TimeoutError:
        print("too slow")
    call = shop.List(Order(parts=orders("a", "hang")))
    print((await call.read()).weight)
    reading = asyncio.ensure_future(call.read())
    await asyncio.sleep(0.01)
    print(call.cancel(), await asyncio.gather(reading, return_exceptions=True), await call.code())


async def failures():
    for attempt in (
        lambda: intercepted.Pay(Order(text="refuse")),
        lambda: shop.Pay(Order(text="hang"), timeout=0.05),
        lambda: everything(shop.List(Order(parts=orders("a", "refuse")))),
        lambda: shop.Total(slowly("refuse")),
        lambda: audit("refuse"),
    ):
        try:
            await attempt()
        except grpc.RpcError as error:
            print(type(error), error.code(), error.details())
            print([key for key, _ in error.trailing_metadata()], error.trailing_metadata().get("why"))


async def main():
    global shop, intercepted
    interceptors = [counting := Counting(), Passing()]
    async with (
        grpc.aio.secure_channel(os.environ["SHOP"], credentials(by_plugin=True)) as channel,
        grpc.aio.secure_channel(
            os.environ["SHOP"], credentials(by_plugin=True), interceptors=interceptors
        ) as other,
    ):
        print(channel.get_state(), await channel.channel_ready(), channel.get_state())
        shop, intercepted = Stub(channel), Stub(other)
        print(await asyncio.gather(*map(buy, "xyz")), counting.calls)
        for part in (conversation, cancellations, failures):
            await part()
        for name in "abcdef":
            (left := shop.Pay(Order(text="hang"))).add_done_callback(lambda _, name=name: print(name))
        await asyncio.sleep(0.02)
    print(left.cancelled())
    try:
        shop.Pay(Order())
    except grpc.aio.UsageError as error:
        print(error)
    of_a_dropped_channel = Stub(grpc.aio.secure_channel(os.environ["SHOP"], credentials())).Pay(
        Order(cents=3)
    )
    print((await of_a_dropped_channel).cents)


asyncio.run(main())
