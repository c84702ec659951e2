"""A shop's gRPC server, with TLS and a token. It adds a line to its ledger for each call.

An order's text says what is to go wrong.
"""

import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.rpc import status_pb2
from shop_protocol import SHAPES, Order

port, key, certificate, token, ledger = sys.argv[1:]


def begin(name, context):
    with open(ledger, "a") as file:
        print(name, file=file)
    if dict(context.invocation_metadata()).get("authorization") != f"Bearer {token}":
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "who is this?")
    context.send_initial_metadata([("shop", "tea")])
    context.set_trailing_metadata([("receipt", str(random.random())), ("stamp-bin", b"\xff\0")])


def answer(order, context):
    time.sleep(random.random() / 200)
    if order.text == "refuse":
        rich = status_pb2.Status(code=9, message=f"{token} has no credit")
        context.set_trailing_metadata(
            [("grpc-status-details-bin", rich.SerializeToString()), ("why", "debt")]
        )
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, rich.message)
    while order.text == "hang" and context.is_active():
        time.sleep(0.01)
    if order.text == "die":
        os._exit(0)
    if order.text == "confide":
        order.voucher, order.notes["password"] = "free tea for life", "Tr0ub4dor-and-3"
        order.extra.Pack(Order(api_key="n0t-a-real-key-7Qx2"))
    order.weight = random.random()
    return order


def Pay(order, context):
    begin("Pay", context)
    return answer(order, context)


def Price(order, context):
    begin("Price", context)
    return answer(order, context)


def List(order, context):
    begin("List", context)
    for part in order.parts:
        yield answer(part, context)


def Total(orders, context):
    begin("Total", context)
    return Order(cents=sum(answer(order, context).cents for order in orders))


def Chat(orders, context):
    begin("Chat", context)
    for order in orders:
        yield answer(order, context)


handlers = {
    name: getattr(grpc, f"{shape}_rpc_method_handler")(
        globals()[name], Order.FromString, Order.SerializeToString
    )
    for name, shape in SHAPES.items()
}
handlers["Json"] = grpc.unary_unary_rpc_method_handler(lambda text, context: text)
server = grpc.server(ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler("shop.Shop", handlers)])
pair = Path(key).read_bytes(), Path(certificate).read_bytes()
server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([pair]))
server.start()
server.wait_for_termination()
