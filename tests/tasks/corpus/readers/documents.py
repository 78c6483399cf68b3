"""Small PDF and Word files, written by hand."""

import io
import zipfile
import zlib

PICTURE = b"q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q "
_FONTS = (
    b"/Font<</Latin<</Type/Font/Subtype/Type1/BaseFont/Courier>>"
    b"/Han<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts"
    b"[<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>>>"
)


def lines(texts, x=72, y=700, size=10, turn=(1, 0, 0, 1)):
    """What draws them on a page, one under another."""
    drawn = ""
    for number, text in enumerate(texts):
        font, encoding = ("Latin", "ascii") if text.isascii() else ("Han", "utf-16-be")
        place = " ".join(map(str, (*turn, x, y - 1.2 * size * number)))
        drawn += f"BT /{font} {size} Tf {place} Tm <{text.encode(encoding).hex()}> Tj ET "
    return drawn.encode()


def pdf(*pages, copies=1, form=b"", trailer=b""):
    """`form` is what a page draws with `/Form Do`."""

    def stream(content, keys=b""):
        packed = zlib.compress(content)
        return b"<<%s/Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (
            keys,
            len(packed),
            packed,
        )

    kids = b"".join(b"%d 0 R " % (4 + 2 * number) for number in range(len(pages))) * copies
    resources = b"/Resources<<%s/XObject<</Form 3 0 R>>>>" % _FONTS
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%s]/Count %d%s>>" % (kids, len(pages) * copies, resources),
        stream(form, b"/Subtype/Form/BBox[0 0 612 792]"),
    ]
    for page in pages:
        keys = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %d 0 R" % (len(objects) + 2)
        objects += [b"<<%s>>" % keys, stream(page)]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R" + trailer + b">>\n%%EOF\n"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def docx(body, prolog="", **parts):
    names = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
        'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            package.writestr(f"word/{name}.xml", f"{prolog}<w:{name} {names}>{xml}</w:{name}>")
    return file.getvalue()
