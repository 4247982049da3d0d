"""Windows events as XML, and a writer of .evtx files that follows the format's public description."""

import struct
import zlib
from xml.etree import ElementTree

NAMESPACE = "http://schemas.microsoft.com/win/2004/08/events/event"
CHUNK_BYTES = 1 << 16


def event_xml(user, number=1, code=4624, **data):
    data = {"SubjectUserName": "PC-7$", "TargetUserName": user, "LogonType": 2} | data
    return (
        f"<Event xmlns='{NAMESPACE}'><System><Provider Name='Microsoft-Windows-Security-Auditing'/>"
        f"<EventID>{code}</EventID><Keywords>0x8020000000000000</Keywords>"
        f"<TimeCreated SystemTime='2026-03-02T09:30:00.1234567Z'/><EventRecordID>{number}</EventRecordID>"
        "<Channel>Security</Channel><Computer>pc-7</Computer><Security/></System><EventData>"
        + "".join(f"<Data Name='{name}'>{value}</Data>" for name, value in data.items())
        + "</EventData></Event>"
    )


def evtx(*chunks):
    """Each chunk is a list of events as XML."""
    header = struct.pack("<8sQQQIHHHH", b"ElfFile", 0, len(chunks) - 1, 1, 128, 1, 3, 4096, len(chunks))
    header = header.ljust(120, b"\0")
    return (header + struct.pack("<II", 0, zlib.crc32(header))).ljust(4096, b"\0") + b"".join(map(_chunk, chunks))


def _chunk(events):
    data, last = bytearray(512), 512
    for number, event in enumerate(events, 1):
        last = len(data)
        data += struct.pack("<4sIQQ", b"**", 0, number, 134_169_174_000_000_000) + b"\x0f\x01\x01\x00"
        _element(data, ElementTree.fromstring(event))
        data += b"\0"
        size = struct.pack("<I", len(data) + 4 - last)
        data += size
        data[last + 4 : last + 8] = size
    count = len(events)
    struct.pack_into(
        "<8sQQQQIIII", data, 0, b"ElfChnk", 1, count, 1, count, 128, last, len(data), zlib.crc32(data[512:])
    )
    struct.pack_into("<I", data, 124, zlib.crc32(data[:120] + data[128:512]))
    return bytes(data).ljust(CHUNK_BYTES, b"\0")


def _element(data, element):
    data += struct.pack("<BI", 0x41 if element.attrib else 0x01, 0)
    start = len(data)
    _name(data, element.tag.rpartition("}")[2])
    if element.attrib:
        data += bytes(4)
        listed = len(data)
        for place, (name, value) in enumerate(element.items(), 1):
            data.append(0x06 if place == len(element.attrib) else 0x46)
            _name(data, name)
            data += b"\x05\x01" + _text(value)
        struct.pack_into("<I", data, listed - 4, len(data) - listed)
    data.append(0x02)
    if element.text:
        data += b"\x05\x01" + _text(element.text)
    for child in element:
        _element(data, child)
    data.append(0x04)
    struct.pack_into("<I", data, start - 4, len(data) - start)


def _name(data, name):
    data += struct.pack("<IIH", len(data) + 4, 0, 0) + _text(name) + bytes(2)


def _text(text):
    return struct.pack("<H", len(text)) + text.encode("utf-16-le")
