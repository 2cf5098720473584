"""Small PDFs, written operator by operator."""

import hashlib
import zlib

FONTS = b"/Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica \
/Encoding /WinAnsiEncoding >> >>"
RESOURCES = b"<< " + FONTS + b" /XObject << /Form 3 0 R /Scan 4 0 R >> >>"
PICTURE = b"/Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8"
SCAN = b"612 0 0 792 0 0 cm /Scan Do"
FILE_ID = b"0123456789abcdef"
# The fixed padding of the standard security handler, ISO 32000-1 section 7.6.3.3.
PADDING = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")


def line(text: str, y: float, size: int = 10, x: float = 72) -> bytes:
    return b"BT /F1 %d Tf %.2f %.2f Td (%s) Tj ET\n" % (size, x, y, text.encode("cp1252"))


def pdf(*pages: bytes, form: bytes = b"", title: str = "", password: str | None = None) -> bytes:
    """A page may draw `/Form` and `/Scan`. With an empty `password`, anyone can open the file."""
    padded = ((password or "").encode() + PADDING)[:32]
    owner, permissions = bytes(32), -4
    seed = padded + owner + permissions.to_bytes(4, "little", signed=True) + FILE_ID
    key = hashlib.md5(seed).digest()[:5]

    def stream(number: int, content: bytes, entries: bytes = b"") -> bytes:
        data = zlib.compress(content)
        if password is not None:
            data = _rc4(hashlib.md5(key + number.to_bytes(5, "little")).digest()[:10], data)
        head = b"<< %s /Filter /FlateDecode /Length %d >>" % (entries, len(data))
        return head + b"\nstream\n" + data + b"\nendstream"

    first_page = 7
    kids = b" ".join(b"%d 0 R" % (first_page + 2 * n) for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d /MediaBox [0 0 612 792] >>" % (kids, len(pages)),
        stream(3, form, b"/Subtype /Form /BBox [0 0 612 792] /Resources " + RESOURCES),
        stream(4, b"\x80", PICTURE),
        b"<< /Title <FEFF%s> >>" % title.encode("utf-16-be").hex().encode(),
        b"<< /Filter /Standard /V 1 /R 2 /P %d /O <%s> /U <%s> >>"
        % (permissions, owner.hex().encode(), _rc4(key, PADDING).hex().encode()),
    ]
    for content in pages:
        number = len(objects) + 2
        page = b"<< /Type /Page /Parent 2 0 R /Resources %s /Contents %d 0 R >>"
        objects += [page % (RESOURCES, number), stream(number, content)]

    file, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"/Size %d /Root 1 0 R /ID [(%s) (%s)] " % (len(objects) + 1, FILE_ID, FILE_ID)
    trailer += b"/Info 5 0 R" if password is None else b"/Encrypt 6 0 R"
    return file + table + b"trailer\n<< %s >>\nstartxref\n%d\n%%%%EOF\n" % (trailer, len(file))


def _rc4(key: bytes, data: bytes) -> bytes:
    box, j = list(range(256)), 0
    for i in range(256):
        j = (j + box[i] + key[i % len(key)]) % 256
        box[i], box[j] = box[j], box[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(data, 1):
        i = count % 256
        j = (j + box[i]) % 256
        box[i], box[j] = box[j], box[i]
        result.append(byte ^ box[(box[i] + box[j]) % 256])
    return bytes(result)
