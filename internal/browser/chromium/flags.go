package chromium

// The size of a tab, and so of a screenshot.
const (
	Width  = 1280
	Height = 800
)

// unreachableURL takes the requests that no flag turns off. Chromium refuses to connect to port 1.
const unreachableURL = "https://127.0.0.1:1"

// Flags returns the arguments of a Chromium that Attach can drive. It speaks DevTools on
// descriptors 3 and 4, since a page could reach a port.
func Flags(profile string, headless bool) []string {
	flags := []string{
		"--remote-debugging-pipe", "--user-data-dir=" + profile, "--no-startup-window",
		// Fill relies on a process for each origin.
		"--site-per-process", "--enable-features=StrictOriginIsolation",
		// A spare renderer would give every copy of a template the same Math.random.
		"--disable-features=SpareRendererForSitePerProcess,BackForwardCache,DestroyProfileOnBrowserClose,Prerender2," +
			"HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,Translate,MediaRouter,OptimizationHints,AutofillServerCommunication," +
			"NetworkTimeServiceQuerying,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI",
		// Whether a link to #:~:text=GUESS scrolls would tell if the guess is part of a masked value.
		"--disable-blink-features=TextFragmentIdentifiers",
		// Under emulation or load, a new process can take more than the usual 15 s to connect.
		"--ipc-connection-timeout=600",
		// Keep Chromium from making requests of its own.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-domain-reliability",
		"--disable-field-trial-config", "--disable-breakpad", "--no-pings", "--no-proxy-server", "--disable-quic",
		"--gaia-url=" + unreachableURL, "--component-updater=url-source=" + unreachableURL,
		"--no-first-run", "--no-default-browser-check", "--disable-default-apps", "--disable-extensions",
		"--disable-component-extensions-with-background-pages", "--password-store=basic",
		"--disable-gpu", "--disable-software-rasterizer", "--disable-smooth-scrolling", "--disable-hang-monitor", "--mute-audio",
	}
	if headless {
		return append(flags, "--headless", "--deny-permission-prompts", "--hide-scrollbars")
	}
	return append(flags, "--start-maximized")
}

// PolicyFile is where Debian's Chromium would find Policy.
const PolicyFile = "/etc/chromium/policies/managed/sandbox-lease.json"

// Policy makes Chromium itself refuse what this package refuses. It also turns off autofill and
// saved passwords, and the online lookups for leaked passwords and failed pages.
const Policy = `{
	"URLBlocklist": ["*"], "URLAllowlist": ["http://*", "https://*", "about:*", "blob:*", "data:*"],
	"DownloadRestrictions": 3, "AllowFileSelectionDialogs": false, "PrintingEnabled": false, "SSLErrorOverrideAllowed": false,
	"PasswordManagerEnabled": false, "AutofillAddressEnabled": false, "AutofillCreditCardEnabled": false,
	"PasswordLeakDetectionEnabled": false, "AlternateErrorPagesEnabled": false, "ScrollToTextFragmentEnabled": false
}`
