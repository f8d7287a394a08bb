"""`completion SHELL`. Every script asks `kubectl-consolidate __complete`, so none goes stale on an upgrade."""

import click

# In a checkout these are links to completions/; a wheel holds copies.
SCRIPTS = {
    "kubectl": "kubectl_complete-consolidate",
    "bash": "kubectl-consolidate.bash",
    "zsh": "kubectl-consolidate.zsh",
    "fish": "kubectl-consolidate.fish",
}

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
    from pathlib import Path

    click.echo((Path(__file__).parent / "data" / SCRIPTS[shell]).read_text(encoding="utf-8"), nl=False)
