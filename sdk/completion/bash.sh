# shellcheck shell=bash
# Completes the jiffy command from its own help. The functions share the variables of _jiffy.

# Offers the lines of standard input. Not with compgen -W, which would expand them.
_jiffy_offer() {
    local word
    while read -r word; do
        if [[ $word == "$current"* && $word =~ ^[[:alnum:]._@:-]+$ ]]; then
            COMPREPLY+=("$attached$word")
        fi
    done
}

_jiffy_names() {
    "$program" "$@" 2>/dev/null | awk '!/^NAME +[A-Z]/ { print $1 }'
}

# Takes a placeholder and a noun, which says what a NAME is the name of.
_jiffy_value() {
    case $1:$2 in
    SANDBOX* | \[SANDBOX*) _jiffy_offer < <(_jiffy_names ps) ;;
    NAME*:image | NAME*:snapshot | NAME*:volume) _jiffy_offer < <(_jiffy_names "$2" ls) ;;
    MODE:*) _jiffy_offer < <(sed -n "s/.*--$2 MODE *\([^(]*\).*/\1/p" <<<"$help" |
        grep -oE '[a-z]+' | grep -vx or) ;;
    SRC:cp | DST:cp)
        compopt -o nospace -o default 2>/dev/null
        _jiffy_offer < <(_jiffy_names ps | sed 's/$/:/')
        ((${#COMPREPLY[@]} == 0)) || _jiffy_offer < <(compgen -f -- "$current")
        ;;
    FILE:* | FOLDER:* | *SOURCE*:* | SRC:* | *ARGUMENT*) compopt -o default 2>/dev/null ;;
    COMMAND:*) _jiffy_offer < <(compgen -c -- "$current") ;;
    esac
}

# Sets `noun` and `placeholder`, if this option takes a value.
_jiffy_takes_value() {
    local line pattern='^  (-[a-z],|   ) --([a-z-]+) ([A-Z][^ ]*|[a-z]+=[^ ]*)'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        noun=${BASH_REMATCH[2]} placeholder=${BASH_REMATCH[3]}
        [[ $1 == "--$noun" || ($1 != --* && -${1: -1}, == "${BASH_REMATCH[1]}") ]] && return 0
    done <<<"$help"
    return 1
}

# Takes the words between the command's name and the cursor.
_jiffy_arguments() {
    local help noun placeholder operands ended='' position=0
    help=$("$program" "${command[@]}" --help 2>/dev/null)
    read -ra operands < <(sed -n '1 { s/.*\[OPTIONS\]//; s/ --[a-z][a-z]* [A-Z]*//; s/ --//; p }' \
        <<<"$help")
    while (($# > 0)); do
        if [[ $ended || $1 != -* ]]; then
            [[ ${operands[position]-} != @(*CMD...*|COMMAND) ]] || ended=yes
            [[ ${operands[position]-} == *...* ]] || position=$((position + 1))
        elif [[ $1 == -- ]]; then
            ended=yes
        elif _jiffy_takes_value "$1"; then
            (($# > 1)) || { _jiffy_value "$placeholder" "$noun"; return; }
            shift
        fi
        shift
    done

    if [[ ! $ended && $current == --*=* ]]; then
        attached=${current%%=*}= current=${current#*=}
        _jiffy_takes_value "${attached%=}" && _jiffy_value "$placeholder" "$noun"
    elif [[ ! $ended && $current == -* ]]; then
        _jiffy_offer < <(sed -nE 's/^  (-[a-z],|   ) (--[a-z-]+).*/\2/p' <<<"$help")
    elif [[ ${command[1]-} == @(create|import) ]]; then
        _jiffy_value "${operands[position]-}" new
    else
        _jiffy_value "${operands[position]-}" "${command[0]}"
    fi
}

_jiffy() {
    local program=${1/#\~\//$HOME/} rest=${COMP_LINE:0:COMP_POINT} words=() attached='' word
    COMPREPLY=()
    # Bash splits words at = : and @ too.
    for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
        [[ $rest == [[:blank:]]* || ${#words[@]} == 0 ]] && words+=("")
        words[-1]+=$word rest=${rest#*"$word"}
    done
    [[ $rest == [[:blank:]]* ]] && words+=("")
    words[-1]+=${rest#"${rest%%[![:blank:]]*}"}
    local current=${words[-1]} before=("${words[@]:1:${#words[@]}-2}") command commands

    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+( [a-z]+)?).*/\1/p')
    command=("${before[@]:0:1}")
    if ((${#before[@]} == 0)); then
        _jiffy_offer < <(cut -d ' ' -f 1 <<<"$commands" | uniq && echo --help && echo --version)
    elif grep -qxF -- "${before[0]}" <<<"$commands"; then
        _jiffy_arguments "${before[@]:1}"
    elif ((${#before[@]} == 1)); then
        _jiffy_offer < <(grep -F -- "${before[0]} " <<<"$commands" | cut -d ' ' -f 2)
    elif grep -qxF -- "${before[*]:0:2}" <<<"$commands"; then
        command+=("${before[1]}")
        _jiffy_arguments "${before[@]:2}"
    fi
    COMPREPLY=("${COMPREPLY[@]#"${words[-1]%"$2"}"}") # only the part that bash will replace
}

complete -F _jiffy jiffy
