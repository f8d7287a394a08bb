# bash completion for kubectl-consolidate
_kubectl_consolidate() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate directive=4 start=
    # Not COMP_WORDS, which is also split at "=" and ":".
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    local current=${words[${#words[@]} - 1]}
    [[ $current == -*=* ]] && start=${current%%=*}=
    # bash replaces only $2, the part after the last of those characters.
    local kept=${current%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
        :*) directive=${candidate#:} ;;
        *) candidate=$start$candidate && COMPREPLY+=("${candidate#"$kept"}") ;;
        esac
    done < <(kubectl-consolidate __complete "${words[@]:1}" 2>/dev/null)
    ((directive & 2)) && compopt -o nospace 2>/dev/null
    ((directive & 4)) && compopt +o default 2>/dev/null
    return 0
}
complete -o default -F _kubectl_consolidate kubectl-consolidate
