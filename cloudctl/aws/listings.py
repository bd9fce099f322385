"""Decodes EC2's largest answers as they arrive, in place of botocore.

botocore takes about ten times as long, and holds a whole answer three times over: as bytes, as a tree and
as dicts. Here each item becomes a record as soon as it has arrived. botocore is then given the rest: the
request ID and the next page's token. It also reads every error.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from botocore.parsers import ResponseParserError

from cloudctl.aws import instance_records as records
from cloudctl.runtime.deadline import extend_deadline

# The key of the records in the answer that `AwsSession.call` returns.
RECORDS = "Records"
PIECE_BYTES = 1 << 16
# The tree of this much XML stays in the CPU's cache, and no other thread runs while it is parsed.
_BITE_BYTES = 1 << 14

_NAMESPACE = re.compile(rb"""(<\w+Response[^>]*?)\s+xmlns=("[^"]*"|'[^']*')""")
# Threads that all want the interpreter would starve a small, urgent call of it. So all but the
# smallest answers are decoded in turn.
_decoding = threading.Lock()


class Listing(NamedTuple):
    element: str
    record_of: Callable[[Element], Any]
    # What an answer leaves out counts as missing, so one with no list at all must not pass for an empty one.
    is_required: bool = False


# Tagging reads these for the whole fleet. All other answers are small, and botocore reads them.
LISTINGS = {
    "DescribeInstances": Listing("reservationSet", records.instances_of, is_required=True),
    "DescribeNetworkInterfaces": Listing("networkInterfaceSet", records.listed_interface_of),
    "DescribeVolumes": Listing("volumeSet", records.volume_of),
}


def decode_listings(client: Any) -> None:
    """Makes this EC2 client's calls in `LISTINGS` answer with `RECORDS`."""
    for action in LISTINGS:
        client.meta.service_model.operation_model(action).has_streaming_output = True
        client.meta.events.register(f"before-parse.ec2.{action}", _before_parse)


def decode(action: str, pieces: Iterable[bytes]) -> tuple[list[Any], bytes]:
    """The records, and the document without them. Raises unless it is a whole answer to this action."""
    listing, builder = LISTINGS[action], ElementTree.TreeBuilder()
    # The parser gives its tree only at the end, so the tree is built inside an element that we hold.
    holder, parser = builder.start("holder", {}), ElementTree.XMLParser(target=builder, encoding="utf-8")
    found: list[Any] = []

    def take_items(end: int | None) -> None:
        for items in holder[0].findall(listing.element) if len(holder) else ():
            found.extend(map(listing.record_of, items[:end]))
            del items[:end]

    for number, piece in enumerate(pieces):
        arrived = time.monotonic()
        with _decoding if number or len(piece) >= PIECE_BYTES else nullcontext():
            # On a starved CPU, calls that run side by side would otherwise all time out together.
            extend_deadline(time.monotonic() - arrived)
            data = piece if number else _NAMESPACE.sub(rb"\1", piece, count=1)
            for start in range(0, len(data), _BITE_BYTES):
                parser.feed(data[start : start + _BITE_BYTES])
                take_items(-1)  # the last may not be complete
    parser.close()
    root = holder[0]
    if root.tag != f"{action}Response" or (listing.is_required and root.find(listing.element) is None):
        raise ResponseParserError(f"the answer is not a {action}Response with a {listing.element}")
    take_items(None)
    return found, ElementTree.tostring(root)


def _before_parse(
    operation_model: Any, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    if response_dict["status_code"] < 300:
        with closing(response_dict["body"]) as body:
            decoded = decode(operation_model.name, body.iter_chunks(PIECE_BYTES))
        customized_response_dict[RECORDS], response_dict["body"] = decoded
