# The servers that the lsp tool can start. For a file, it takes the first that is installed.
# `languages` gives the protocol's name for each suffix, and `roots` the files that mark a project.
# `settle_s` is for a server that answers before it has read the project: it is asked only once it
# has been quiet for that long. `options` are its initializationOptions.
- name: ty
  command: [ty, server]
  languages: &python {.py: python, .pyi: python}
  roots: &python-roots [pyproject.toml, setup.py, setup.cfg, requirements.txt, .git]
- name: pyright
  command: [pyright-langserver, --stdio]
  languages: *python
  roots: *python-roots
  settle_s: 0.5
- name: pylsp
  command: [pylsp]
  units: 32  # it counts code points, where the protocol has UTF-16
  languages: *python
  roots: *python-roots
- name: typescript-language-server
  command: [typescript-language-server, --stdio]
  languages: {.ts: typescript, .mts: typescript, .cts: typescript, .tsx: typescriptreact,
              .js: javascript, .mjs: javascript, .cjs: javascript, .jsx: javascriptreact}
  roots: [tsconfig.json, jsconfig.json, package.json]
  settle_s: 1
  # Fetching types needs the network, and the syntax server answers from the open file alone.
  options: {disableAutomaticTypingAcquisition: true, tsserver: {useSyntaxServer: never}}
- name: gopls
  command: [gopls]
  languages: {.go: go}
  roots: [go.work, go.mod]
- name: rust-analyzer
  command: [rust-analyzer]
  languages: {.rs: rust}
  roots: [Cargo.toml]
  settle_s: 1
- name: clangd
  command: [clangd]
  languages: {.c: c, .h: c, .cc: cpp, .cpp: cpp, .cxx: cpp, .hh: cpp, .hpp: cpp}
  roots: [compile_commands.json, compile_flags.txt, CMakeLists.txt, .git]
  settle_s: 0.5
