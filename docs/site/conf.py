"""Sphinx's settings. docs/build.py gathers the pages."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "relayspec"
extensions = ["myst_parser", "typesetting"]
myst_heading_anchors = 3
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["rules.css"]
html_show_copyright = html_copy_source = False
