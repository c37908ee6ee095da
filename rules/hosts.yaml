# Hosts that one job needs together, so that one approval covers them. The question names them all.
- reason: pip and uv read the index on one host and download from another.
  hosts: [pypi.org, files.pythonhosted.org]
  matches: [pypi.org]
  misses: [test.pypi.org, pypi.org.example.com]
- reason: GitHub serves archives, raw files and releases from hosts of their own.
  hosts:
    - github.com
    - codeload.github.com
    - raw.githubusercontent.com
    - objects.githubusercontent.com
    - release-assets.githubusercontent.com
  matches: [github.com]
  misses: [api.github.com, someone.github.io]
- reason: cargo reads the index on one host and downloads from another.
  hosts: [crates.io, index.crates.io, static.crates.io]
  matches: [index.crates.io]
  misses: [docs.rs]
- reason: Go checks each module that it downloads against a database on another host.
  hosts: [proxy.golang.org, sum.golang.org]
  matches: [proxy.golang.org]
  misses: [golang.org]
