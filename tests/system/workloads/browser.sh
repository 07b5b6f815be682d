#!/bin/sh
# Has Chromium, with its own sandbox, lay out and paint a page. Prints the document and one pixel.
set -eu
cd /tmp
cat >page.html <<'PAGE'
<body style="margin: 0; background: rgb(18, 52, 86)"><p id="sum" style="width: 50px"></p>
<script>sum.textContent = `${6 * 7} in ${sum.offsetWidth} pixels`</script>
PAGE
HOME=/tmp chromium-headless-shell --disable-gpu \
    --window-size=200,300 --screenshot=page.png --dump-dom file:///tmp/page.html

# No filter of PNG changes the first pixel of the first row.
python3 -c '
import zlib
picture = open("page.png", "rb").read()
print(zlib.decompressobj().decompress(picture[picture.index(b"IDAT") + 4:], 4)[1:].hex())'
