"""boto3 signs each request with the time, and a key that the replay does not have. [varies]"""

import json
import os

import boto3

key = os.environ["OPENAI_API_KEY"]
client = boto3.client(
    "lambda",
    "eu-west-1",
    endpoint_url=os.environ["MOCK_URL"],
    aws_access_key_id="id",
    aws_secret_access_key=key,
)
client.meta.events.register(
    "before-sign", lambda request, **_: setattr(request, "url", os.environ["MOCK_URL"] + "/pay")
)
print(json.load(client.invoke(FunctionName="f", Payload=b'{"n": 1}')["Payload"]))
