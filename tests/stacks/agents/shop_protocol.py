"""The messages and the stub of a shop's gRPC service, as protoc would write them."""

import json
import os
from pathlib import Path

import grpc
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, struct_pb2, text_format

FILE = """
name: "shop.proto" package: "shop" syntax: "proto3"
dependency: ["google/protobuf/any.proto", "google/protobuf/struct.proto"]
enum_type {name: "Size" value [{name: "SMALL" number: 0}, {name: "LARGE" number: 1}]}
message_type {
  name: "Order"
  field [
    {name: "text" number: 1 type: TYPE_STRING},
    {name: "cents" number: 2 type: TYPE_INT64},
    {name: "sizes" number: 3 type: TYPE_ENUM type_name: ".shop.Size" label: LABEL_REPEATED},
    {name: "labels" number: 4 type: TYPE_MESSAGE type_name: ".shop.Order.LabelsEntry" label: LABEL_REPEATED},
    {name: "extra" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Any"},
    {name: "notes" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct"},
    {name: "parts" number: 7 type: TYPE_MESSAGE type_name: ".shop.Order" label: LABEL_REPEATED},
    {name: "photo" number: 8 type: TYPE_BYTES},
    {name: "weight" number: 9 type: TYPE_FLOAT},
    {name: "api_key" number: 10 type: TYPE_STRING},
    {name: "voucher" number: 11 type: TYPE_STRING options {debug_redact: true}}
  ]
  nested_type {
    name: "LabelsEntry" options {map_entry: true}
    field [{name: "key" number: 1 type: TYPE_STRING}, {name: "value" number: 2 type: TYPE_INT32}]
  }
}
service {
  name: "Shop"
  method {
    name: "Price" input_type: ".shop.Order" output_type: ".shop.Order"
    options {idempotency_level: NO_SIDE_EFFECTS}
  }
}
"""
SHAPES = {
    "Price": "unary_unary",
    "Pay": "unary_unary",
    "List": "unary_stream",
    "Total": "stream_unary",
    "Chat": "stream_stream",
}

assert any_pb2 and struct_pb2
pool = descriptor_pool.Default()
# protoc gives every field a label. Without one, the pool takes the file for another if it is added again.
file = text_format.Parse(FILE, descriptor_pb2.FileDescriptorProto())
for field in (*file.message_type[0].field, *file.message_type[0].nested_type[0].field):
    field.label = field.label
pool.AddSerializedFile(file.SerializeToString())
Order = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


class Stub:
    def __init__(self, channel):
        for name, shape in SHAPES.items():
            method = getattr(channel, shape)(f"/shop.Shop/{name}", Order.SerializeToString, Order.FromString)
            setattr(self, name, method)
        self.Json = channel.unary_unary("/shop.Shop/Json", lambda each: json.dumps(each).encode(), json.loads)


def credentials(*, by_plugin=False):
    token = os.environ["SHOP_LOGIN"]
    if by_plugin:
        login = grpc.metadata_call_credentials(
            lambda _, give: give([("authorization", f"Bearer {token}")], None)
        )
    else:
        login = grpc.access_token_call_credentials(token)
    tls = grpc.ssl_channel_credentials(Path(os.environ["SHOP_AUTHORITY"]).read_bytes())
    return grpc.composite_channel_credentials(tls, login)
