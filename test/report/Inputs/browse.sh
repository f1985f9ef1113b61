#!/bin/sh
# browse.sh PAGE: opens it in headless Chromium, with no network, and prints what user.js sees.
set -e
{ cat "$1"; echo '<script>'; cat "$(dirname "$0")/user.js"; echo '</script>'; } >"$1.used.html"
export DBUS_SYSTEM_BUS_ADDRESS=disabled: DBUS_SESSION_BUS_ADDRESS=disabled:
exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run \
  --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \
  --user-data-dir="$1.profile" --window-size=1300,900 --dump-dom "file://$1.used.html" 2>"$1.log"
