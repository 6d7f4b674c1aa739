"""`kubectl queue completion`: for calling `kubectl-queue` directly, without kubectl."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.reporting import UsageError

_SCRIPTS = {
    "bash": r"""
_kubectl_queue() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    # Not COMP_WORDS, which is also split at every = and :.
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
            :0) compopt -o default ;;
            :*) ;;
            *) COMPREPLY+=("$(printf %q "$candidate")") ;;
        esac
    done < <(kubectl_complete-queue "${words[@]:1}" 2>/dev/null)
}
complete -F _kubectl_queue kubectl-queue
""",
    "zsh": r"""
_kubectl_queue() {
    local -a lines candidates
    lines=("${(@f)$(kubectl_complete-queue "${(@)words[2,CURRENT]}" 2>/dev/null)}")
    compset -P '--*='
    if [[ $lines[-1] == :0 ]]; then
        _files
    else
        candidates=("${(@)${(@)lines[1,-2]//:/\\:}/$'\t'/:}")
        _describe kubectl-queue candidates
    fi
}
compdef _kubectl_queue kubectl-queue
""",
    "fish": r"""
function __kubectl_queue
    set -l words (commandline -opc)
    set -e words[1]
    set -l word (commandline -ct)
    set -l lines (kubectl_complete-queue $words "$word" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$word")
    if test "$lines[-1]" = :0
        __fish_complete_path "$word"
    else
        set -e lines[-1]
        printf '%s\n' "$flag"$lines
    end
end
complete -c kubectl-queue -f -a '(__kubectl_queue)'
""",
}


def run(options: Options) -> int:
    if (script := _SCRIPTS.get(" ".join(options.operands))) is None:
        raise UsageError(f"name a shell: {', '.join(_SCRIPTS)}")
    print(script.strip())
    return 0
