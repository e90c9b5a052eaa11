#!/usr/bin/env bash
# The last step of action.yml.
set -euo pipefail
reports=${INPUT_REPORT_DIR:-onnxfold-report}
mapfile -t models < <(tr -d '\r' <<<"${INPUT_MODELS:-}" | grep -v '^\s*$' || true)
read -r -d '' -a flags <<<"${INPUT_ARGS:-}" || true
for file in report.html report.json report.md junit.xml; do
  flags+=(--report "$reports/$file")
done

rm -f "$reports/report.md"
status=0
"${ONNXFOLD:-onnxfold}" check "${flags[@]}" -- "${models[@]}" || status=$?
if [[ -f $reports/report.md && -n ${GITHUB_STEP_SUMMARY:-} ]]; then
  cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
fi
exit "$status"
