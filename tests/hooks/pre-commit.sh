#!/usr/bin/env bash
# usage: pre-commit.sh ONNXFOLD [HOOK]     commits models under the real pre-commit, set up as docs/ci.md shows
# HOOK is onnxfold-check-installed, or onnxfold-check, which compiles the project once more.
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/environment.sh"
tool=$(readlink -f "$1") hook=${2:-onnxfold-check-installed}
pre_commit=$(package_set hooks)/bin/pre-commit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# These are set when the tests themselves run in a hook.
unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
export PRE_COMMIT_HOME=$scratch/store GIT_CONFIG_GLOBAL=$scratch/gitconfig GIT_CONFIG_NOSYSTEM=1
git config --global user.name test
git config --global user.email test@example.invalid
if [[ $hook == *-installed ]]; then PATH=$(dirname "$tool"):$PATH; fi

# The working tree, not its last commit, under the tag that a release of it would have.
git init -q "$scratch/onnxfold"
git --git-dir="$scratch/onnxfold/.git" -C "$root" --work-tree=. add -A
git -C "$scratch/onnxfold" commit -q -m release
git -C "$scratch/onnxfold" tag "v$("$tool" --version | cut -d' ' -f2)"

git init -q "$scratch/user"
cd "$scratch/user"
sed -n '/^repos:/,/^```/p' "$root/docs/ci.md" |
  sed -e '$d' -e "s|repo: .*|repo: $scratch/onnxfold|" -e "s|id: .*|id: $hook|" >.pre-commit-config.yaml
printf '[[rules]]\npaths = ["npu"]\ncheck.deny-ops = ["Dropout"]\n' >onnxfold.toml
mkdir cpu npu
cp "$root/models/sample.onnxtxt" "cpu/my model.onnxtxt"
"$pre_commit" install

commit() { git add -A && git commit -m "$1" 2>&1 | tee "$scratch/log"; }
commit "a model that passes"
grep -q 'onnxfold check.*Passed' "$scratch/log"
if grep -i 'mutable reference' "$scratch/log"; then exit 1; fi

cp "$root/models/sample.onnxtxt" npu
if commit "a model that fails"; then exit 1; fi
grep -q 'Dropout is not allowed' "$scratch/log"
[[ $(git rev-list --count HEAD) == 1 ]]
