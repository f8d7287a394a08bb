"""`completion SHELL`. Every script asks `kubectl-consolidate __complete`, so none goes stale on an upgrade."""

import click

_KUBECTL = """\
#!/bin/sh
# kubectl runs this, when it is on PATH, to complete `kubectl consolidate`.
exec kubectl-consolidate __complete "$@"
"""

_BASH = r"""# bash completion for kubectl-consolidate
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
"""

_ZSH = r"""#compdef kubectl-consolidate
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
"""

_FISH = r"""# fish completion for kubectl-consolidate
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
"""

SCRIPTS = {"kubectl": _KUBECTL, "bash": _BASH, "zsh": _ZSH, "fish": _FISH}

_EXAMPLES = """
Examples:
  # Complete `kubectl consolidate`, in any shell where kubectl completes
  shim=~/.local/bin/kubectl_complete-consolidate  # any folder on PATH
  kubectl consolidate completion kubectl >"$shim" && chmod +x "$shim"

  # Complete `kubectl-consolidate`, typed as one word
  source <(kubectl consolidate completion bash)
  source <(kubectl consolidate completion zsh)
  kubectl consolidate completion fish | source
"""


@click.command("completion", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(list(SCRIPTS)))
def command(shell: str) -> None:
    """Print a script that completes commands, flags, codes, and the names of nodes and NodePools."""
    click.echo(SCRIPTS[shell], nl=False)
