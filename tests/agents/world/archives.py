"""Libraries that seek, compress and parse, on the agent's files. [varies]"""

import csv
import gzip
import os
import zipfile

import yaml

with zipfile.ZipFile("all.zip", "w") as archive:
    archive.writestr("settings.yaml", "retries: 3")
with zipfile.ZipFile("all.zip") as archive:
    archive.extractall()
with open("settings.yaml") as file:
    print(yaml.safe_load(file))
with gzip.open("rows.gz", "wt", newline="") as file:
    csv.writer(file).writerows([number, number**2] for number in range(20_000))
with gzip.open("rows.gz", "rt", newline="") as file:
    print(sum(int(row[1]) for row in csv.reader(file)))
for name in ("all.zip", "settings.yaml", "rows.gz"):
    os.remove(name)
