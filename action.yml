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
  package:
    description: A wheel or an archive of onnxfold, as a path or a glob. Empty takes the onnxfold on the PATH, or builds one.
    default: ""
runs:
  using: composite
  steps:
    - id: tool
      shell: bash
      env:
        INPUT_PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/scripts/lib/action-setup.sh"'
    - id: cache
      if: steps.tool.outputs.cache-key != ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.tool.outputs.prefix }}
        key: ${{ steps.tool.outputs.cache-key }}
    - if: steps.tool.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        PREFIX: ${{ steps.tool.outputs.prefix }}
      run: '"$GITHUB_ACTION_PATH/scripts/package" install "$PREFIX" command'
    # Before the check, since a job that fails saves no cache at its end.
    - if: steps.tool.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.tool.outputs.prefix }}
        key: ${{ steps.tool.outputs.cache-key }}
    - shell: bash
      env:
        ONNXFOLD: ${{ steps.tool.outputs.command }}
        INPUT_MODELS: ${{ inputs.models }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
      run: '"$GITHUB_ACTION_PATH/scripts/lib/check-action.sh"'
