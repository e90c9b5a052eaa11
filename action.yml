name: onnxfold check
description: Validate ONNX models, hold them to gates, and write the verdict into the job summary
branding:
  icon: check-circle
  color: blue
inputs:
  models:
    description: Models or folders, one per line. Empty takes `models` from onnxfold.toml.
    default: ""
  args:
    description: More flags for `onnxfold check`, separated by white space
    default: ""
  report-dir:
    description: The folder that gets report.html, report.json, report.md and junit.xml
    default: onnxfold-report
runs:
  using: composite
  steps:
    - id: tool
      shell: bash
      run: |
        if ! command -v onnxfold >/dev/null; then
          sum=$(cd "$GITHUB_ACTION_PATH" && find . -type f -not -path './build/*' -not -path './.git/*' -print0 |
            sort -z | xargs -0 sha256sum | sha256sum)
          echo "source=${sum%% *}" >>"$GITHUB_OUTPUT"
        fi
    - if: steps.tool.outputs.source != ''
      uses: actions/cache@v4
      with:
        path: ~/.cache/onnxfold
        key: onnxfold-${{ runner.os }}-${{ runner.arch }}-${{ steps.tool.outputs.source }}
    - shell: bash
      env:
        INPUT_MODELS: ${{ inputs.models }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
      run: '"$GITHUB_ACTION_PATH/scripts/lib/check-action.sh"'
