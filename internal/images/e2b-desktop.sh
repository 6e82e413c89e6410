# Adds the names by which E2B's desktop SDKs, and programs written for them, start things.
mkdir -p /opt/noVNC/utils
cat >/opt/noVNC/utils/novnc_proxy <<'END'
#!/bin/sh
# Takes --vnc ADDRESS --listen PORT --web DIR, in that order.
exec websockify --web "$6" "$4" "$2"
END
chmod +x /opt/noVNC/utils/novnc_proxy
ln -s /usr/bin/chromium /usr/local/bin/google-chrome
sed 's/^\[Desktop Entry\]$/&\nNoDisplay=true/' /usr/share/applications/chromium.desktop >/usr/share/applications/google-chrome.desktop
websockify --help >/dev/null # which compiles it
