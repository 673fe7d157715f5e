# Bash completion for shmq. It asks the command itself, so it knows every command and option.

# _shmq_offer PREFIX: offers the lines of standard input that begin with it. They are never expanded,
# since they may be anybody's key names.
_shmq_offer() {
  local line quoted
  while IFS= read -r line; do
    [[ $line == *\\* ]] && printf -v line %b "$line"
    printf -v quoted %q "$line"
    [[ $quoted == "$1"* || $line == "$1"* ]] && COMPREPLY+=("$quoted")
  done
  return 0
}

_shmq() {
  local shmq=$1 word command='' store=${SHMQ_STORE:-default} i words=() glue='' operands=-1
  COMPREPLY=()
  # Bash breaks words at ':' and '=', and replaces only what follows the last of them.
  for ((i = 0; i <= COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ $word == : || ($glue && (-n $word || $COMP_LINE != *' ')) ]]; then
      words[-1]+=$word
    elif [[ $word != = ]]; then
      words+=("$word")
    elif ((i == COMP_CWORD)); then
      words+=('')
    fi
    if [[ $word == : ]]; then glue=1; else glue=''; fi
  done
  local current=${words[-1]} previous=${words[-2]}
  for ((i = 1; i < ${#words[@]} - 1; i++)); do
    case ${words[i]} in
      --store) store=${words[++i]} ;;
      --mode | --group) ((++i)) ;;
      -*) ;;
      *) command=${command:-${words[i]}} operands=$((operands + 1)) ;;
    esac
  done

  if [[ $previous == --policy ]]; then
    _shmq_offer "$current" < <(printf '%s\n' recycle_consumed drop_oldest keep_all)
  elif [[ $previous == --sync || $previous == --set ]]; then
    _shmq_offer "$current" < <(printf '%s\n' always never)
  elif [[ $previous == --socket || $previous == --password-file ||
    $previous == --tls-cert || $previous == --tls-key || $previous == --tls-ca ]]; then
    compopt -o default 2>/dev/null
  elif [[ $previous == --group ]]; then
    _shmq_offer "$current" < <(compgen -g)
  elif [[ $current == -* ]]; then
    _shmq_offer "$current" < <("$shmq" help ${command:+"$command"} 2>/dev/null |
      sed -nE 's/^ +(-[a-z],)?(--[a-z-]+).*/\2/p')
  elif [[ $previous == --store || $command =~ ^(ls|top|doctor|metrics|rm|sync)$ ]]; then
    if [[ $current == */* ]]; then
      compopt -o dirnames 2>/dev/null
    else
      _shmq_offer "$current" < <(env -u SHMQ_STORE "$shmq" ls --names 2>/dev/null)
    fi
  elif [[ $command == serve ]]; then
    return # It takes no key.
  elif [[ $command == dead && $operands == 0 ]]; then
    _shmq_offer "$current" < <(printf '%s\n' list retry drop)
  elif [[ $command == snapshot && $operands == 0 ]]; then
    _shmq_offer "$current" < <(printf '%s\n' save load check)
  elif [[ $command == snapshot ]]; then
    compopt -o default 2>/dev/null
  elif [[ -z $command || $command == help ]]; then
    _shmq_offer "$current" < <("$shmq" help --names)
    if [[ -n $current && ${#COMPREPLY[@]} == 0 ]]; then
      _shmq_offer "${current^^}" < <("$shmq" help --names)
    fi
  else
    _shmq_offer "$current" < <("$shmq" --store "$store" ls --names 2>/dev/null)
  fi

  if [[ $current == *:* && $COMP_WORDBREAKS == *:* ]]; then
    COMPREPLY=("${COMPREPLY[@]#"${current%:*}:"}")
  fi
}

complete -F _shmq shmq
