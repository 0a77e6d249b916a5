"""Each report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from bayes_lds.cli.app import main

MEASURE = """<script>addEventListener("load", () => document.title = JSON.stringify({
  widths: [...document.images].map(each => each.naturalWidth),
  overflow: document.documentElement.scrollWidth - innerWidth,
  text: document.body.innerText}))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_demos_reports_show_their_pictures_and_fit_the_window(tmp_path):
    main(["demo", "--folder", str(tmp_path)])
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --window-size=900,900 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for name in ("report", "delays", "genes"):
        page = tmp_path / f"demo_{name}.html"
        page.write_text(page.read_text() + MEASURE)
        words = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/browser", page.as_uri()]
        dom = subprocess.run(words, capture_output=True, text=True, timeout=120).stdout
        seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1]))
        assert len(seen["widths"]) >= 2 and min(seen["widths"]) > 300 and seen["overflow"] <= 0
        assert "For your methods section" in seen["text"] and not re.search(
            r"\bnan\b", seen["text"]
        )
