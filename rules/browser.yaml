# What `preset: browser` stands for. See docs/browser.md.

server: playwright-mcp
package: "@playwright/mcp@0.0.88"  # for npx, if the server is not installed
browsers: [chromium, chromium-browser, google-chrome-stable, google-chrome]

options:
  - --headless
  - --no-sandbox  # Chromium's own cannot start as root, nor everywhere inside another
  - --no-webmcp  # a page must not add tools
  - --ignore-roots
  - --codegen=none
  - --idle-timeout=0  # the card's idle_s decides
  - --output-max-size=104857600

flags:
  - --disable-domain-reliability
  - --disable-client-side-phishing-detection
  - --no-pings
  - --disk-cache-size=104857600

# Chromium's own services, some of which it tries whatever its flags say. They serve no pages, and
# are refused with no look-up and no record.
services:
  - update.googleapis.com
  - content-autofill.googleapis.com
  - passwordsleakcheck-pa.googleapis.com
  - optimizationguide-pa.googleapis.com
  - safebrowsing.googleapis.com
  - clientservices.googleapis.com
  - android.clients.google.com
  - clients2.google.com
  - mtalk.google.com

# The server's tools, without `browser_`. One that is not named here is left out, as is
# run_code_unsafe, which runs code in the server's own process.
unasked:
  - navigate
  - navigate_back
  - tabs
  - close
  - snapshot
  - find
  - take_screenshot
  - console_messages
  - network_requests
  - wait_for
  - click
  - hover
  - drag
  - type
  - press_key
  - fill_form
  - select_option
  - handle_dialog
  - resize
  - emulate_media
asking:
  - evaluate  # a script can send anything to any public host
  - network_request  # headers and bodies hold the tokens of a signed-in site
  - file_upload
  - drop
