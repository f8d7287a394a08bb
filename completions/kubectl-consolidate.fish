# fish completion for kubectl-consolidate
function __kubectl_consolidate
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l start (string match -r -- '^-[^=]*=' "$current")
    set -l lines (kubectl-consolidate __complete $words "$current" 2>/dev/null)
    if test "$lines[-1]" = :0
        set lines (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current"))
    else
        set -e lines[-1]
    end
    for line in $lines
        printf '%s%s\n' "$start" $line
    end
end
complete -c kubectl-consolidate -f -a '(__kubectl_consolidate)'
