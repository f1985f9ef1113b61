# Bash completion for irc and irc-run. The flags and their values come from the program's --help.
# shellcheck shell=bash

# Prints the words that may follow a flag, or fails if it takes no value.
_irc_values() {
  local program=$1 flag=$2 value
  value=$("$program" --help 2>/dev/null | sed -nE "s/^  $flag ([^ ]+).*/\1/p")
  case $flag in
    --cpu) echo native x86-64 x86-64-v2 x86-64-v3 x86-64-v4 aarch64 ;;
    --passes | --disable-pass | --print-after) "$program" --list-passes | awk '{ print $1 }' ;;
    *)
      case $value in
        '') return 1 ;;
        *'|'*) echo "${value//|/ }" ;;
        *FILE | PATH) echo FILE ;;
        DIR) echo DIR ;;
      esac
      ;;
  esac
}

_irc_offer() {
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_irc() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 values models='@(ir|onnx|gguf|ircx)'
  COMPREPLY=()
  # The shell splits --flag=value, and --input NAME=FILE, at the sign.
  if [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $previous == -* ]] || previous=${COMP_WORDS[COMP_CWORD - 3]}
  fi
  if [[ $previous =~ ^-[a-z-]+$ ]] && values=$(_irc_values "$program" "$previous"); then
    case $values in
      FILE) compopt -o filenames 2>/dev/null; _irc_offer -f -- "$word" ;;
      DIR) compopt -o filenames 2>/dev/null; _irc_offer -d -- "$word" ;;
      *) _irc_offer -P "${word%"${word##*,}"}" -W "$values" -- "${word##*,}" ;;
    esac
  elif [[ $word == -* ]]; then
    _irc_offer -W "$("$program" --help 2>/dev/null | awk '/^  -/ { print $1 }')" -- "$word"
  else
    [[ $program == *irc-run ]] && models=ircx
    [[ " ${COMP_WORDS[*]} " == *' --compare '* ]] && models="@($models|json)"
    compopt -o filenames 2>/dev/null
    _irc_offer -d -- "$word"
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(
      shopt -s extglob
      compgen -f -X "!*.$models" -- "$word"
    )
  fi
}

complete -F _irc irc irc-run
