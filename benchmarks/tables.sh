#!/usr/bin/env bash
# Every CPU table of docs/benchmarks.md, and its plot. It takes about eight hours on two idle cores.
#
#     benchmarks/tables.sh DATA PYTHON_WITH_ULTRALYTICS
set -euo pipefail
data=$1 yolo=$2 here=$(dirname "$0")

python "$here/speed.py" "$data" --yolo "$yolo" --plot "$here/../docs/images/speed.png"
python "$here/commands.py" "$data"
python "$here/boxes.py"
python "$here/op.py"
python "$here/accuracy.py" "$data"
python "$here/finding.py" "$data"
python "$here/identity.py" "$data"
python "$here/finetune.py" "$data"
python "$here/ablations.py" "$data" runs/ablations
