"""The case studies' pictures, which their own examples draw."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from common import HERE, QUICK

DOCS = HERE.parent / "docs"

for page in DOCS.glob("case-*.md"):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)), {})
        for picture in [] if QUICK else Path().glob("*.png"):
            shutil.copy(picture, DOCS / "pictures")
