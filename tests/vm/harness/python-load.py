"""Keeps the interpreter, its C modules and the libraries under them busy."""

import collections
import decimal
import json
import re
import zlib


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


while True:
    rows = [{"id": i, "name": f"row {i * 7919 % 1000}", "tags": [i / 3, None]} for i in range(500)]
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    collections.Counter(re.findall(r"\w+", text)).most_common(5)
    json.loads(zlib.decompress(zlib.compress(text.encode())))
    sum(decimal.Decimal(i).sqrt() for i in range(100))
    fibonacci(16)
