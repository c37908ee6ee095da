# Programs that run the command in their arguments. Both are judged. An option that is not listed
# makes the command unclear. Shells, eval, trap and find -exec have a grammar of their own, in code.
#
#   subcommand   it runs a command only after this word
#   flags        options without a value
#   valued       options with a value
#   attached     options whose value, if any, is in the same word
#   stops        options with which it runs nothing
#   script       options whose value is given to a shell
#   folder       options whose value is the folder to run in
#   placeholder  options whose value is replaced in the command at run time
#   operands     how many words come between the options and the command
#   assignments  NAME=value may come before the command
#   appends      it adds arguments at run time
#   joins        it gives the command to a shell as one text, unless an option in `direct` is used
#   shell        without a command it starts a shell
#   opaque       it is always unclear
#   example      runs `make all`, which a test checks
- names: [env, genv]
  flags: ["-", -i, "-0", -v, --ignore-environment, --null, --debug]
  valued: [-u, --unset]
  folder: [-C, --chdir]
  assignments: true
  example: env -i -u LANG CC=clang make all
- names: [sudo]
  flags: [-A, -b, -E, -H, -k, -n, -P, -S, --non-interactive, --set-home, --stdin, --background]
  attached: [--preserve-env]
  valued: [-u, -g, -p, -C, -T, --user, --group, --prompt]
  folder: [-D, --chdir]
  stops: [-l, -v, -V, -K, --list, --validate]
  assignments: true
  example: sudo -Eu builder CC=clang make all
- names: [doas, pkexec]
  flags: [-n]
  valued: [-u, --user]
  shell: true
  example: doas -u builder make all
- names: [su, runuser]
  flags: ["-", -l, -m, -p, --login]
  script: [-c, --command]
  operands: 1
  shell: true
  example: su - builder -c 'make all'
- names: [command]
  flags: [-p]
  stops: [-v, -V]
  example: command -p make all
- names: [builtin, nohup, busybox, toybox, chronic, unbuffer, fakeroot]
  example: nohup make all
- names: [exec]
  flags: [-c, -l]
  valued: [-a]
  example: exec -a builder make all
- names: [time, gtime]
  flags: [-p, -v, -a, -q, -l, --portability, --verbose, --append, --quiet]
  valued: [-f, -o, --format, --output]
  assignments: true
  example: time -p make all
- names: [nice]
  flags: ["-0", "-1", "-2", "-3", "-4", "-5", "-6", "-7", "-8", "-9"]
  valued: [-n, --adjustment]
  example: nice -n 10 make all
- names: [ionice]
  flags: [-t, --ignore]
  valued: [-c, -n, --class, --classdata]
  stops: [-p, --pid]
  example: ionice -c3 make all
- names: [taskset, chrt]
  flags: [-a, -b, -c, -f, -i, -o, -r, --cpu-list]
  stops: [-p, --pid]
  operands: 1
  example: taskset -c 0,1 make all
- names: [timeout, gtimeout]
  flags: [-v, -f, -p, --verbose, --foreground, --preserve-status]
  valued: [-k, -s, --kill-after, --signal]
  operands: 1
  example: timeout -k 5 --signal=INT 60 make all
- names: [stdbuf]
  valued: [-i, -o, -e, --input, --output, --error]
  example: stdbuf -oL make all
- names: [setsid]
  flags: [-c, -f, -w, --ctty, --fork, --wait]
  example: setsid -w make all
- names: [flock]
  flags: [-s, -x, -e, -n, -o, -u, -F, --shared, --exclusive, --nonblock, --nb, --close, --unlock]
  valued: [-w, -E, --wait, --timeout, --conflict-exit-code]
  script: [-c, --command]
  operands: 1
  example: flock -n build.lock -c 'make all'
- names: [watch]
  flags: [-b, -c, -e, -g, -p, -t, -w, --beep, --color, --errexit, --chgexit, --precise, --no-title]
  attached: [-d, --differences]
  valued: [-n, --interval]
  direct: [-x, --exec]
  joins: true
  example: watch -n 5 'date; make all'
- names: [xargs, gxargs]
  flags: ["-0", -o, -p, -r, -t, -x, --null, --no-run-if-empty, --verbose, --exit, --open-tty]
  attached: [-e, -i, -l, --eof, --replace, --max-lines]
  valued: [-a, -d, -E, -L, -n, -P, -s, --arg-file, --delimiter, --max-args, --max-procs, --max-chars]
  placeholder: [-I, -i, -J, --replace]
  appends: true
  example: xargs -0rn1 make all
- names: [parallel]
  valued: [-j, --jobs]
  joins: true
  opaque: true
  example: parallel -j2 make all
- names: [script]
  flags: [-a, -e, -f, -q, --append, --return, --flush, --quiet]
  script: [-c, --command]
  operands: 1
  shell: true
  example: script -qec 'make all' /dev/null
- names: [chroot]
  valued: [--userspec, --groups]
  operands: 1
  shell: true
  example: chroot image make all
- names: [unshare]
  flags: [-c, -f, -i, -m, -n, -p, -r, -u, -U, --fork, --map-root-user, --mount, --net, --pid, --user]
  shell: true
  example: unshare -rn make all
- names: [nsenter, setpriv, bwrap, systemd-run, sg, newgrp, at, batch]
  opaque: true
  example: setpriv make all
- names: [strace, ltrace]
  flags: [-c, -C, -f, -q, -r, -t, -T, -v, -x, -y]
  valued: [-e, -o, -p, -P, -s]
  example: strace -f -e trace=file make all
- names: [caffeinate]
  flags: [-d, -i, -m, -s, -u]
  valued: [-t, -w]
  example: caffeinate -i make all
- names: [uv]
  subcommand: run
  flags: [-q, -v, -m, -n, -s, -U, --quiet, --verbose, --module, --script, --active, --all-extras,
          --all-groups, --all-packages, --dev, --exact, --frozen, --isolated, --locked, --no-cache,
          --no-config, --no-dev, --no-editable, --no-progress, --no-project, --no-sync, --offline,
          --only-dev, --refresh, --reinstall, --upgrade]
  valued: [-p, -w, --python, --with, --with-editable, --with-requirements, --extra, --group,
           --no-group, --only-group, --package, --project, --env-file, --index, --index-url,
           --extra-index-url, --cache-dir, --color, --from]
  folder: [--directory]
  example: uv -q run --with rich --frozen make all
- names: [uvx]
  flags: [-q, -v, --quiet, --isolated, --no-cache, --offline, --refresh]
  valued: [-p, -w, --python, --with, --from, --index]
  example: uvx --from tools make all
- names: [poetry, pipenv, pdm, hatch, rye, pixi, pipx]
  subcommand: run
  flags: [-q, -v, --quiet, --verbose]
  valued: [-e, --environment, --spec, --python]
  folder: [-C, --directory]
  example: poetry run make all
- names: [conda, mamba, micromamba]
  subcommand: run
  flags: [-v, --no-capture-output, --live-stream]
  valued: [-n, -p, --name, --prefix]
  folder: [--cwd]
  example: conda run -n base make all
- names: [npx, bunx]
  flags: [-y, -q, --yes, --no, --no-install, --quiet, --silent, --offline, --prefer-offline]
  valued: [-p, --package]
  script: [-c, --call]
  example: npx --yes make all
- names: [npm, pnpm, yarn, bundle, pyenv, rbenv]
  subcommand: exec
  flags: [-y, -r, --yes, --no, --recursive, --silent]
  valued: [-w, -F, --package, --workspace, --filter]
  script: [-c, --call]
  example: npm exec -- make all
