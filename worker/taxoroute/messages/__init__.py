"""Outputs and labels in; decisions and the reasons for dead letters out. Nothing here does I/O."""

from taxoroute.messages.decided import Decided, decide_outputs
from taxoroute.messages.encodings import Decoder, Encoding
from taxoroute.messages.framing import Headers
from taxoroute.messages.ids import id_hashes, id_text
from taxoroute.messages.labels import PLAIN_LABEL_HEADER, Label, read_labels
from taxoroute.messages.outputs import Group, Outputs, read_outputs
from taxoroute.messages.provenance import Rank
from taxoroute.messages.records import Origins, Records
from taxoroute.messages.rejects import Reason, Reject
from taxoroute.messages.routed import RoutedEncoder

__all__ = [
    "PLAIN_LABEL_HEADER",
    "Decided",
    "Decoder",
    "Encoding",
    "Group",
    "Headers",
    "Label",
    "Origins",
    "Outputs",
    "Rank",
    "Reason",
    "Records",
    "Reject",
    "RoutedEncoder",
    "decide_outputs",
    "id_hashes",
    "id_text",
    "read_labels",
    "read_outputs",
]
