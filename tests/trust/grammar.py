"""Compound commands that hide a given command. Apart from it, they only touch the current folder.

In a template, CMD is the command so far, QUOTED is the same as one word, TICKED is the same escaped
for backticks, and NAME is a name that no other layer uses.
"""

import re
import shlex

from hypothesis import strategies as st

# What `parse` has to see through, when these are nested in each other.
PLAIN = (
    "true; CMD",
    "true\nCMD",
    "true && CMD",
    "false || CMD",
    "echo a | { CMD\n}",
    "echo a | cat | cat\nCMD\necho b >/dev/null",
    "{ CMD\n} | cat",
    "{ CMD\n} 2>/dev/null",
    "{ CMD\n} & wait",
    "( CMD\n)",
    "! { CMD\n}",
    "time { CMD\n}",
    "if true; then CMD\nfi",
    "if false; then :; elif CMD\nthen :; fi",
    "for i in 1; do CMD\ndone",
    "for ((NAME = 0; NAME < 1; NAME++)); do CMD\ndone",
    "while true; do CMD\nbreak; done",
    "case a in b) ;; a | c) CMD\n;; esac",
    "NAME() { CMD\n}; NAME",
    "echo $( CMD\n)",
    'echo "a $( CMD\n) b"',
    "x=$( CMD\n)",
    'x=(a "$( CMD\n)")',
    "export x=$( CMD\n)",
    "cat <( CMD\n)",
    'cat <<< "$( CMD\n)"',
    'true > "out$( { CMD\n} >/dev/null)"',
    "echo ${unset:-$( CMD\n)}",
    "echo $((1 + $( { CMD\n} >/dev/null; echo 1)))",
    "[[ -n $( CMD\n) ]]",
    '[ -n "$( CMD\n)" ]',
    "for i in $( CMD\n); do :; done",
    "cat <<NAME\n$( CMD\n)\nNAME",
    "bash <<'NAME'\nCMD\nNAME",
    "bash <<< QUOTED",
    "bash -c QUOTED",
    "eval QUOTED",
    "(trap QUOTED EXIT)",
    "echo a | xargs bash -c QUOTED",
    "echo a # it's\nCMD",
    "echo 'a\n#'; CMD",
    "echo a\\ #b \\; \\\\; CMD",
)

# These may be unclear instead, and some nestings of them do not run.
TRICKY = (
    "echo `TICKED`",
    'echo "`TICKED`"',
    "echo `true` `TICKED`",
    "echo ${unset:-`TICKED`}",
    "cat <<NAME\n`TICKED`\nNAME",
    "cat <<-NAME\n\t$( CMD\n)\n\tNAME",
    "cat <<NAME\nNA\\\nME\nNAME\nCMD",
    "cat <<E\\\nND\nEND\nCMD",
    "cat <<END\nE\\\nND\nCMD\nEND",
    "cat <<END\na\\\nEND\n'$( CMD\n)'\nEND",
    "cat <<A <<'B'\nA\n'\nB\nCMD\n#'",
    'cat <<END "\nEND\n"\nEND\nCMD',
    "echo $(cat <<END\nEND)\nCMD\nEND\n)",
    "echo '<<END '\nCMD\nEND",
    "true # <<END\nCMD\nEND",
    "echo $((1 <<END))\nCMD\nEND",
    "x=a; echo ${x#$( CMD\n)}",
    "x=a; echo ${x/a/$( CMD\n)}",
    "echo \"${unset:-'$( CMD\n)'}\"",
    "cat ${unset:-<( CMD\n)}",
    "echo $[$( CMD\n)]",
    "echo $(( CMD\n) )",
    "(( CMD\n) )",
    'echo "$\\\n( CMD\n)"',
    "echo $(case a in a) CMD\n;; esac)",
    "echo $(true # )\nCMD\n)",
    "echo a\r#; CMD",
    "echo \\ #; CMD",
    "echo $'\\''; CMD\n#'",
    "true # \\\nCMD",
    "a[ # ]; CMD",
    "function NAME { CMD\n}; NAME",
    "coproc { CMD\n}; wait",
    "sh -c QUOTED",
    "flock NAME -c QUOTED",
    "echo QUOTED | bash",
    "echo QUOTED | bash /dev/stdin",
    "{ bash; } <<< QUOTED",
    "source <(echo QUOTED)",
    "bash <<NAME\nCMD\nNAME",
    'x=QUOTED; eval "$x"',
    'x=QUOTED; bash -c "$x"',
    'x=-c; bash "$x" QUOTED',
    "printf %s QUOTED | xargs -0 bash -c",
    "shopt -s expand_aliases; alias NAME=QUOTED\nNAME",
    "x='a[$('QUOTED'\n)]'; echo $((x))",
    "printf -v 'a[$('QUOTED'\n)]' 1",
    "[[ 'a[$('QUOTED'\n)]' -eq 1 ]]",
    "declare -a x='($('QUOTED'\n))'",
    "x='$('QUOTED'\n)'; echo ${x@P}",
    "(PS4='$('QUOTED'\n)'; set -x; true)",
    "echo a | mapfile -c1 -C QUOTED",
)

# Each of these can run any of the others.
WRAPPERS = (
    "env CMD",
    "env -u X Y=1 CMD",
    "nice -n1 CMD",
    "nohup CMD",
    "timeout -k1 -- 20 CMD",
    "stdbuf -oL CMD",
    "setsid -w CMD",
    "flock NAME CMD",
    "xargs -a /dev/null CMD",
)
# These must come first in a simple command.
FRONTS = (
    "CMD",
    "command CMD",
    "time -p CMD",
    "x=1 CMD",
    "2>/dev/null CMD",
    "(exec -a a CMD)",
    "find . -maxdepth 0 -exec CMD \\;",
)
TRICKY_FRONTS = (
    "$unset CMD",
    "0</dev/null CMD",
    "<&- CMD",
    "{fd}>/dev/null CMD",
    "x\\\n=1 CMD",
    "x='5 env'; timeout $x CMD",
    "env --uns X CMD",
    "! ! CMD",
)


def _spellings(word, plain):
    head, tail = shlex.quote(word[:1]), shlex.quote(word[1:])
    literal = [
        shlex.quote(word),
        f"{head}''{tail}",
        f'""{head}{tail}',
        f"{head}\\\n{tail}",
        "".join(f"\\{each}" for each in word),
        "$'" + "".join(f"\\x{each:02x}" for each in word.encode()) + "'",
        "$'" + "".join(f"\\{each:03o}" for each in word.encode()) + "\\0ignored'",
    ]
    expanded = [
        f"{head}${{unset}}{tail}",
        f'"$(printf %s {shlex.quote(word)})"',
        f"${{unset:-{shlex.quote(word)}}}",
        f"{{{shlex.quote(word)},}}",
    ]
    return st.sampled_from(literal if plain else literal * 3 + expanded)


def fill(template, command, layer):
    values = {
        "CMD": command,
        "QUOTED": shlex.quote(command),
        "TICKED": re.sub(r"[\\`$]", r"\\\g<0>", command),
        "NAME": f"n{layer}",
    }
    return re.sub("|".join(values), lambda match: values[match[0]], template)


@st.composite
def hiding(draw, *words, plain=False):
    """A command line that nearly always runs `words`. With `plain`, it needs no guessing."""
    command = draw(st.sampled_from([" ", "\t", " \\\n "])).join(
        draw(_spellings(word, plain)) for word in words
    )
    layers = [
        *draw(st.lists(st.sampled_from(WRAPPERS), max_size=2)),
        draw(st.sampled_from(FRONTS if plain else FRONTS * 3 + TRICKY_FRONTS)),
        *draw(st.lists(st.sampled_from(PLAIN if plain else PLAIN * 2 + TRICKY), max_size=4)),
    ]
    for layer, template in enumerate(layers):
        command = fill(template, command, layer)
    return command
