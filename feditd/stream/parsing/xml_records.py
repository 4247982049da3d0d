"""One record in XML: a Windows event, or a result of a Splunk search."""

import re
from typing import Any
from xml.etree import ElementTree

import msgspec

# A record begins with its element, so it can declare no entities.
XML_RECORD = r"^<(?:Event|result)[\s>]"
_FORBIDDEN = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # by XML, but Windows writes them


def from_xml(text: str) -> str | None:
    """Return an event as the JSON that an .evtx file gives, or a result's own text. `None` if it is broken."""
    try:
        root = ElementTree.fromstring(_FORBIDDEN.sub(" ", text).replace("\r", "\n"))  # noqa: S314
    except ElementTree.ParseError:
        return None
    if root.tag == "result":
        fields = {field.get("k", ""): "".join(field.itertext()).strip() for field in root}
        return fields.get("_raw") or msgspec.json.encode(fields).decode()
    return msgspec.json.encode({"Event": {_name(part): _value(part) for part in root}}).decode()


def _name(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    return element.get("Name", tag) if tag == "Data" else tag


def _value(element: ElementTree.Element) -> Any:
    if len(element):
        return {_name(child): _value(child) for child in element}
    text = (element.text or "").strip()
    return (
        text
        if text or _name(element) == element.get("Name")
        else {"#attributes": element.attrib}
        if element.attrib
        else None
    )
