# An answer of "always" about these programs is remembered for that exact command alone.
- reason: They destroy, or change who may do what.
  programs: [rm, rmdir, unlink, shred, dd, mkfs, truncate, mv, find, rsync, chmod, chown, chgrp,
             sudo, su, doas, kill, killall, pkill, reboot, shutdown, halt, poweroff]
  matches: [rm -rf ., chmod -R 777 .]
  misses: [git push origin main]
- reason: Their arguments are a program, so a pattern would allow anything.
  programs: [sh, bash, zsh, dash, ksh, eval, exec, env, xargs, python, python3, node, perl, ruby,
             php, awk, nc, ncat, socat]
  matches: [python3 clean.py, bash deploy.sh]
  misses: [make deploy]
