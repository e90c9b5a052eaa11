#!/usr/bin/env bash
# usage: browser-setup.sh PREFIX     adds Playwright, which drives the system's Chromium and downloads no browser
set -euo pipefail
"$1/bin/python" -I -m pip install -q --root-user-action=ignore --no-compile playwright==1.66.1
