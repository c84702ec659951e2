"""The harness sets these variables for the recording alone."""

import os

print(os.environ["REGION"], os.getenv("ABSENT"), "REGION" in os.environ, os.environb[b"REGION"])
print({name: value for name, value in os.environ.items() if name.startswith("REG")})
os.environ.setdefault("MODE", "fast")
print(os.environ["MODE"], os.environ.pop("REGION"), os.getenv("REGION"))
