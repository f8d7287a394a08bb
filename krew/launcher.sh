#!/bin/sh
# Start the archive's own Python. It exports nothing, and needs nothing on PATH.

# The name is long so that it is not one that the user has exported.
case $0 in
  */*) kubectl_consolidate_file=$0 ;;
  *) kubectl_consolidate_file=./$0 ;;
esac
# krew runs a symlink to this file. macOS has `readlink -f` only from 12.3.
while [ -L "$kubectl_consolidate_file" ]; do
  kubectl_consolidate_link=$(command -p readlink "$kubectl_consolidate_file") || exit
  case $kubectl_consolidate_link in
    /*) kubectl_consolidate_file=$kubectl_consolidate_link ;;
    *) kubectl_consolidate_file=${kubectl_consolidate_file%/*}/$kubectl_consolidate_link ;;
  esac
done

if [ -e /etc/alpine-release ]; then
  echo "error: this archive needs glibc, which Alpine lacks. Install kubectl-consolidate with pipx" >&2
  exit 1
fi

# -I and -S keep PYTHONPATH, PYTHONHOME and the user's packages from us, and leave them set for what we run.
exec "${kubectl_consolidate_file%/*}/python/bin/python3" -I -S -B "${kubectl_consolidate_file%/*}/launcher.py" \
  "${LC_CTYPE+=$LC_CTYPE}" "$@"
