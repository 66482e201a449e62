"""JSON objects of about a given size, in the shapes that are hard for a parser. Each ends with a `limit` of 500."""

import json
from collections.abc import Callable


def repeated(opening: str, item: str, closing: str) -> Callable[[int], str]:
    return lambda size: f'{{{opening}{",".join([item] * (size // (len(item) + 1)))}{closing},"limit":500}}'


def listed(item: str) -> Callable[[int], str]:
    return repeated('"pages":[', item, "]")


RECORD = {"url": "https://shop.example/items/12345", "rank": 17, "title": 'A "quoted" title', "tags": ["a", "b"]}
HTML = '<li class="item"><a href="/items/12345">An oak table</a>\n<span>In stock</span></li>\n' * 300

records = listed(json.dumps(RECORD))

SHAPES = {
    "html": ("scraped pages", listed(json.dumps({"html": HTML}))),
    "members": ("many small members", repeated("", '"a":1', "")),
    "nesting": ("lists nested 100 deep", listed("[" * 100 + "]" * 100)),
    "escapes": ("short strings with escapes", listed(json.dumps("é\n"))),
    "numbers": ("a list of small numbers", listed("7")),
}
