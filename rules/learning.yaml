# An answer of "always" about these programs is remembered for that exact command alone.
- reason: They destroy, or change who may do what.
  programs: [rm, grm, rmdir, unlink, shred, dd, mkfs, truncate, mv, find, gfind, rsync, chmod,
             chown, chgrp, crontab, sudo, su, doas, kill, killall, pkill, reboot, shutdown, halt,
             poweroff]
  matches: [rm -rf ., RM -rf build, chmod -R 777 ., crontab -r]
  misses: [git push origin main]
- reason: Their arguments are a program, so a pattern would allow anything.
  programs: [sh, bash, zsh, dash, ksh, eval, exec, env, xargs, python, python3, node, perl, ruby,
             php, awk, nc, ncat, socat]
  matches: [python3 clean.py, python3.12 -c pass, bash -e deploy.sh]
  misses: [make deploy]
