#compdef kubectl-consolidate
_kubectl-consolidate() {
    local -a lines suffix
    lines=("${(@f)$(kubectl-consolidate __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    local directive=${lines[-1]#:}
    lines[-1]=()
    compset -P 1 '-*='
    if (( ! (directive & 4) )); then
        _files
        return
    fi
    (( directive & 2 )) && suffix=(-S '')
    lines=("${(@)lines//:/\\:}")
    lines=("${(@)lines/$'\t'/:}")
    _describe kubectl-consolidate lines "${suffix[@]}"
}
if [[ $funcstack[1] == _kubectl-consolidate ]]; then
    _kubectl-consolidate "$@"
else
    compdef _kubectl-consolidate kubectl-consolidate
fi
