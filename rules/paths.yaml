# Places outside the work folder that no rule or level opens unasked. `places` are also kept from
# a command that has been granted a folder above them. `names` match the last part of a path.
- id: kernel-and-sockets
  always: deny
  reason: It would reach other processes, devices or the host's services.
  places: [/proc, /sys, /dev, /run/user, /run/dbus, /run/systemd, /run/docker.sock, /run/podman,
           /run/containerd, /run/secrets, /tmp/.X11-unix, ~/.docker/run, ~/.docker/desktop]
  matches: [/proc/1/environ, /dev/sda, /run/docker.sock, /run/user/1000/bus]
  misses: [/srv/dev/notes.txt, /run/media/disk/photo.jpg, /process]
- id: credentials
  always: ask
  reason: It holds keys, passwords or tokens.
  places: [~/.ssh, ~/.gnupg, ~/.aws, ~/.azure, ~/.kube, ~/.docker, ~/.config/gcloud, ~/.config/gh,
           ~/.config/rclone, ~/.netrc, ~/.git-credentials, ~/.npmrc, ~/.pypirc, ~/.pgpass,
           ~/.cargo/credentials.toml, ~/.password-store, ~/.local/share/keyrings,
           ~/Library/Keychains, ~/.cache/huggingface/token, /etc/shadow, /etc/gshadow, /etc/ssl/private]
  names: [.env, .env.*, "*.pem", "*.key", "*.p12", "*.pfx", "*.kdbx", id_rsa, id_ecdsa, id_ed25519]
  matches: [~/.ssh/config, ~/.aws/credentials, /srv/app/.env, /srv/app/.env.local, /srv/tls/site.key]
  misses: [~/.ssh_notes, ~/Documents/keys.txt, /srv/app/environment.md]
- id: other-assistants
  always: ask
  reason: It holds another assistant's keys and conversations.
  places: [~/.claude, ~/.claude.json, ~/.codex, ~/.gemini, ~/.qwen, ~/.qwenpaw, ~/.qwenpaw.secret,
           ~/.openclaw, ~/.nanobot, ~/.hermes, ~/.paw]
  matches: [~/.codex/auth.json, ~/.qwenpaw.secret/.master_key]
  misses: [~/claude-notes.md]
- id: browser-profiles
  always: ask
  reason: It holds a browser's cookies and saved passwords.
  places: [~/.mozilla, ~/.config/google-chrome, ~/.config/chromium, ~/.thunderbird]
  matches: [~/.mozilla/firefox/x/logins.json]
  misses: [~/Downloads/page.html]
- id: start-up-files
  always: ask
  reason: What is written there runs later, outside the sandbox, or tells what the owner has typed.
  places: [~/.bashrc, ~/.bash_profile, ~/.bash_login, ~/.profile, ~/.zshrc, ~/.zshenv, ~/.zprofile,
           ~/.bash_history, ~/.zsh_history, ~/.gitconfig, ~/.config/fish, ~/.config/systemd,
           ~/.config/autostart, ~/Library/LaunchAgents, /var/spool/cron]
  matches: [~/.bashrc, ~/.config/systemd/user/x.service]
  misses: [~/dotfiles/README.md, ~/.config/app/settings.json]
