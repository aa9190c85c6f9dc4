# Completion for isthmus. It reads the program's --help, so it knows every command, option and fixed word.
# shellcheck shell=bash

# _isthmus_terms HELP HEADING: the entries under it, a line each, such as "-c,--config FILE REQUIRED   The file".
_isthmus_terms() {
    sed -n "/^$2:/,/^\$/s/^  \([^ ]\)/\1/p" <<<"$1"
}

# _isthmus_offer WORDS. Names come from a gateway, so they are compared, and never expanded as by compgen.
_isthmus_offer() {
    local word
    while read -r word; do
        [[ $word && $word == "$cur"* ]] && COMPREPLY+=("$word")
    done < <(tr -s ', ' '\n' <<<"$1")
}

_isthmus_instances() {
    local socket folders=(/run/isthmus "${XDG_RUNTIME_DIR-/run}/isthmus" "/tmp/isthmus-$EUID") folder
    for folder in "${folders[@]}"; do
        for socket in "$folder"/*.sock; do
            [[ -S $socket ]] && basename -- "$socket" .sock
        done
    done | sort -u
}

# _isthmus_names TOPIC FIELD: from the gateway that the command line names.
_isthmus_names() {
    local index instance=isthmus
    for ((index = 2; index < ${#words[@]}; index++)); do
        case ${words[index]} in
            --instance) instance=${words[index + 1]-} ;;
            --instance=*) instance=${words[index]#*=} ;;
        esac
    done
    timeout 2 "$program" show "$1" --instance "$instance" --json 2>/dev/null |
        grep -o "\"$2\":\"[[:alnum:]_.-]*\"" | cut -d '"' -f 4 | sort -u
}

# _isthmus_value TERM
_isthmus_value() {
    local term=${1%%  *}
    case $term in
        *:\{*\}*) term=${term#*\{} && _isthmus_offer "${term%%\}*}" ;;
        *FILE*) _filedir ;;
        *--instance\ *) _isthmus_offer "$(_isthmus_instances)" ;;
        *--port\ *) _isthmus_offer "$(_isthmus_names ports name)" ;;
        *--interface\ *) _isthmus_offer "$(_isthmus_names interfaces name)" ;;
        *--vrf\ *) _isthmus_offer "$(_isthmus_names interfaces vrf)" ;;
        *--gid\ *) _isthmus_offer "$(_isthmus_names gids name)" ;;
    esac
}

# _isthmus_option_with_value WORD OPTIONS: prints its term, or fails.
_isthmus_option_with_value() {
    local names rest
    while IFS= read -r rest; do
        names=${rest%% *}
        if [[ ,$names, == *,"$1",* && ${rest#"$names"} =~ ^\ [A-Z][A-Z]+ ]]; then
            printf '%s\n' "$rest"
            return
        fi
    done <<<"$2"
    return 1
}

_isthmus() {
    # shellcheck disable=SC2034  # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return
    local program=${words[0]} help options term index position=1
    __expand_tilde_by_ref program

    if ((cword == 1)); then
        help=$("$program" --help 2>/dev/null)
    else
        help=$("$program" "${words[1]}" --help 2>/dev/null)
    fi
    options=$(_isthmus_terms "$help" Options)

    if term=$(_isthmus_option_with_value "$prev" "$options"); then
        _isthmus_value "$term"
        return
    fi
    for ((index = 2; index < cword; index++)); do
        if _isthmus_option_with_value "${words[index]}" "$options" >/dev/null; then
            ((++index))
        elif [[ ${words[index]} != -?* ]]; then
            ((++position))
        fi
    done
    term=$(_isthmus_terms "$help" Positionals | sed -n "${position}p")

    if ((cword == 1)) && [[ $cur != -* ]]; then
        _isthmus_offer "$(_isthmus_terms "$help" Subcommands | cut -d ' ' -f 1)"
    elif [[ $term && $cur != -* ]]; then
        _isthmus_value "$term"
    else
        _isthmus_offer "$(cut -d ' ' -f 1 <<<"$options" | grep -o -- '--[^,]*')"
    fi
}

complete -F _isthmus isthmus
