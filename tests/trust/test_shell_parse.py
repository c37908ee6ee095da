"""What `parse` lists, and when it is unclear. Nothing here is run."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paw.governance.shell import findings, parse

ORDINARY = r"""
rm -rf build dist *.egg-info
echo kill
sleep 5 & kill $!
git rm -r --cached old && git commit -m "Don't rm -rf / (really)"
chmod +x run.sh && ./run.sh 2>/dev/null
mv a.txt b.txt
for f in *.txt; do mv "$f" "${f%.txt}.md"; done
for f in tests/*.sh; do bash "$f"; done
for ((i = 0; i < 3; i++)); do echo $((i * 2)); done
while IFS= read -r line; do echo "${line//a/b}"; done < <(ls)
if [ -f a ] && [[ $x =~ ^(a|b)+$ ]]; then :; elif ! test -d b; then :; else :; fi
case "$1" in a | b) ls ;; *.c|*.h) pwd ;; *) ;; esac
echo "$(date +%F) `whoami` `pwd`" $a/$b.c$d
ls | xargs -I{} cp {} backup/
find . -name '*.py' -print0 | xargs -0 -n1 -P4 wc -l
find . -name '*.pyc' -exec rm {} \;
find "$d" -exec sh -c 'wc -l "$1"' _ {} \;
find . -name '*.tmp' -delete
find $d -name "$n" -mtime +$days -exec cp {} "$to" \;
python3 - <<EOF⏎print("$HOME", 1 << 3)⏎EOF
python3 - <<'EOF' 2>&1 | tail -5⏎print(`x`, $(y)⏎EOF⏎ls
cat > a <<A; cat <<-B > b⏎one⏎A⏎→$(date) \$x⏎→B
git commit -m "$(cat <<'EOF'⏎It's done (at last)⏎⏎# Notes⏎EOF⏎)"
python3 -c "⏎x = 1 <<y⏎y⏎"
bash script.sh --fast
bash -euo pipefail -c 'make | tee log'
sh < setup.sh
source .venv/bin/activate && . ./env.sh
~/bin/tool; "$PWD"/run.sh; $HOME/.cargo/bin/cargo build
cat a | sort | uniq -c⏎echo done > log⏎for x in 1; do ls >> log; done
make \⏎  all &&\⏎  ls # it's fine
time (make; make test); time make; time for i in 1 2; do ls; done
export PATH="$HOME/bin:$PATH" A=1; unset B; files=(a "b c"); echo "${files[@]}" ${#files[@]}
f() { local n=$1; echo "$n"; }; f 1
set -euo pipefail; trap 'rm -f "$tmp"' EXIT
awk '{ n[$(NF-1)]++ } END { print n["a"] }' log
grep -E 'a|b$' f | sed -e 's/\(a\)/\1/' >| out
diff <(sort a) <(sort b) &> out
mkdir -p src/{a,b} && echo {1..3} >&2
uv run --with rich pytest -q; uv pip install run; npm run build
timeout 10 env A="$B" python3 app.py
a=1 b=2⏎if [ $? -ne 0 ]⏎then ls; fi
command -v git || echo 没有
cd build && rm -rf *
""".strip().splitlines()

LISTED = r"""
a | hidden now
a |& hidden now &
a || ! hidden now
(a; { hidden now; })
f() { hidden now; }
until hidden now; do a; done
case a in (a) hidden now ;; esac
x=$(hidden now)
x=(a "$(hidden now)")
a > "$(hidden now)"
a <<< `hidden now`
a <<E⏎  $(hidden now)⏎E
a <<E⏎'`hidden now`'⏎E
a <<A <<B⏎A⏎$(hidden now)⏎B
a ${x:-`hidden now`}
a ${x#$(hidden now)}
a $((1 + $(hidden now)))
[[ -n $(hidden now) ]]
hidden >out now
a | b | c⏎hidden now >out
2>&1 x=1 hidden now
>&- hidden now
env 'a$=1' hidden now
builtin eval 'hidden' now
trap -- 'hidden now' EXIT
bash -xc -- 'hidden now'
sh <<'E'⏎hidden now⏎E
bash -s <<< 'hidden now'
find . -name a -o -execdir hidden now ';'
""".strip().splitlines()

EVASIONS = {
    "command substitution": [
        "echo $(hidden now)",
        'echo "`hidden now`"',
        r"echo `echo \`hidden now\``",
        "cat <(hidden now)",
        "tee >(hidden now)",
        "echo $[$(hidden now)]",
    ],
    "obfuscated flags": [r"$'\x68idde\156' $'n\u006fw'", '$"hidden" ""now', "h''id\"d\"en n\\ow"],
    "escaped whitespace": [r"echo a\ #b; hidden now", "hid\\\nden \\\n now"],
    "escaped operators": [r"echo \\; hidden now", r"echo \"; hidden now; echo \""],
    "newlines": ["echo a\nhidden now", "echo a # b \\\nhidden now", "echo a\r\nhidden now"],
    "quotes in comments": ["echo a # it's\nhidden now # '", "echo a#'\n'; hidden now"],
    "quoted newlines": ["echo 'a\n#'; hidden now", 'echo "a\n# $(hidden now)"'],
}

NOT_RUN = r"""
echo '$(hidden now)' "\$(hidden now)"
echo a\; hidden now
echo a # ; hidden now
cat <<'E'⏎$(hidden now)⏎E
cat <<E⏎ E⏎hidden now⏎E
command -v hidden now
""".strip().splitlines()

UNCLEAR = r"""
echo 'open
if a; then
$program now
"$(a /b)"
$folder/tool
hid*en
{hidden,now}
eval "$x"
sh -c "$x"
bash $x
bash <<E⏎$x⏎E
a | sh
f() { sh; }
a | bash /dev/stdin
source <(a)
xargs env
printf $x-v 'a[$(b)]' 1
find . $x
find . -name a $x-exec b \;
declare -a x='($\⏎(a))'
xargs -I{} sh -c 'echo {}'
xargs -I x /bin/x
env -S 'a b'
timeout $t a
nice --unheard-of a
alias a=b
hash -p /bin/ls a
coproc a
zsh -c 'echo =(a)'
sh -c '((a))'
PS4='$(a)'; set -x
x='a[$(b)]'; echo $((x))
printf -v 'a[$(b)]' 1
echo ${x@P}
echo "${x:-'$(a)'}"
echo >&'$(a)'
HOME='a '; $HOME/b
cat <<E "a⏎E⏎"⏎E
cat <<E⏎never closed
""".strip().splitlines()


def read(line):
    return parse(line.replace("⏎", "\n").replace("→", "\t"))


def texts(parsed):
    return [[word.text for word in command.words] for command in parsed.commands]


@pytest.mark.parametrize("line", ORDINARY)
def test_ordinary_work_raises_nothing(line):
    parsed = read(line)
    assert parsed.unclear == ()
    assert not any(findings(each, "/h/w", "/h/w", "/h") for each in parsed.commands)


@pytest.mark.parametrize("line", LISTED)
def test_a_command_is_listed_wherever_it_stands(line):
    assert ["hidden", "now"] in texts(read(line))
    assert read(line).unclear == ()


@pytest.mark.parametrize("kind", EVASIONS)
def test_an_evasion_is_seen_through(kind):
    for command in EVASIONS[kind]:
        assert ["hidden", "now"] in texts(parse(command)), command
        assert parse(command).unclear == (), command


@pytest.mark.parametrize("line", NOT_RUN)
def test_text_that_does_not_run_is_not_listed(line):
    assert len(read(line).commands) == 1
    assert read(line).unclear == ()


@pytest.mark.parametrize("line", UNCLEAR)
def test_what_cannot_be_followed_is_unclear(line):
    assert read(line).unclear
    assert not read(line).plain


@pytest.mark.parametrize(
    ("typed", "text", "fixed"),
    [
        (r"a\ b", "a b", True),
        (r'"a\b\$"', r"a\b$", True),
        (r"$'a\tb\0c'd", "a\tbd", True),
        ("'*'", "*", True),
        ("''", "", True),
        ("HEAD~1", "HEAD~1", True),
        ("@{u}", "@{u}", True),
        ("é$", "é$", True),
        ("~/a", "~/a", False),
        ("*.py", "*.py", False),
        ("a[12]", "a[12]", False),
        ("{a,'b'}", "{a,b}", False),
        ('"$x"/a', "$x/a", False),
    ],
)
def test_words(typed, text, fixed):
    [word] = parse(f"echo {typed}").commands[0].words[1:]
    assert (word.text, word.fixed) == (text, fixed)


def test_arguments_supplied_at_run_time_are_not_fixed():
    for command in ("xargs rm", "xargs -I% rm %", "find -exec rm {} +"):
        assert [word.fixed for word in parse(command).commands[1].words] == [True, False]


def test_plain():
    assert all(parse(each).plain for each in ("git status", " git commit -m 'a; b'\n"))
    others = ("", "a; b", "a &", "! a", "(a)", "a >f", "x=1 a", "x=1", "a $x", "a *", "env a")
    assert [each for each in others if parse(each).plain] == []


@pytest.mark.parametrize(
    "unit",
    [
        "a|",
        ")",
        "a=(",
        "$(",
        "${x:-",
        "(",
        "<<a ",
        "cat <<a\na\n",
        "env ",
        "eval ",
        "[",
        "a $(b)&&",
    ],
)
def test_a_huge_command_is_unclear_in_good_time(unit):
    started = time.thread_time()
    assert parse(unit * (128_000 // len(unit))).unclear
    assert time.thread_time() - started < 3


def test_the_longest_command():
    command = "cat > a <<'E'\n" + "some (text)\n" * 10_000 + "E\n"
    assert parse(command).unclear == ()
    assert parse(command.ljust(128_001)).unclear


PIECES = [*"\\'\"`$(){}[]<>|&;#=*~ \n\0\ud800é-ac/", "rm -r ", "sh ", "env "]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_nothing_raises(command):
    for each in parse(command).commands:
        findings(each, "/h/w", "/h/w", "/h")
