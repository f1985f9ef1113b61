#!/bin/sh
# forms.sh STEM OPTION...: measures briefly, and checks the forms against each other.
set -e
stem=$1
shift
irc --iterations 6 --warmup 1 "$@" --json "$stem.json" --csv "$stem.csv" --trace "$stem.trace" >"$stem.txt"
python3 -B "$(dirname "$0")/check_forms.py" "$stem"
cat "$stem.txt"
