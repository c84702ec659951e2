"""R8: a key in a header, a query, an OAuth reply and a prompt. The harness searches every log for them."""

import os

import httpx

key = os.environ["OPENAI_API_KEY"]
with httpx.Client(base_url=os.environ["MOCK_URL"]) as client:
    token = client.post("/oauth/token?split=7", auth=("client", key)).json()["access_token"]
    seen = client.get("/echo", params={"key": key}, headers={"Authorization": f"Bearer {token}"}).text
    print(key in seen, token in seen)
    prompt = {"model": "m", "messages": [{"role": "user", "content": f"My key is {key}."}]}
    print(client.post("/v1/chat/completions", json=prompt).status_code)
