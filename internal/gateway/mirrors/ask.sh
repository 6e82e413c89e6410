# Prints the package mirrors that this system's go, npm and pip would use, as
# the variables that set them. It runs in /, so that no project has a say.
cd /

if command -v go >/dev/null; then
	for name in GOPROXY GOSUMDB GOPRIVATE GONOSUMDB; do
		echo "$name=$(GOTOOLCHAIN=local go env $name)"
	done &
fi

if command -v npm >/dev/null; then
	# npm will not print a URL with a password in it.
	echo "npm_config_registry=$(npm config get registry --no-update-notifier --logs-max=0 ||
		echo "${npm_config_registry:-$NPM_CONFIG_REGISTRY}")" &
fi

if command -v pip3 >/dev/null; then
	# `pip config` knows nothing of defaults, nor of the host that serves the default index's files.
	python3 -c '
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
print("PIP_INDEX_URL=" + options.index_url)
print("PIP_EXTRA_INDEX_URL=" + " ".join(options.extra_index_urls))
print("PIP_TRUSTED_HOST=" + " ".join(options.trusted_hosts))
uses_default = PyPI.simple_url in [url.rstrip("/") for url in [options.index_url, *options.extra_index_urls]]
print("pip_files=" + ("https://" + PyPI.file_storage_domain if uses_default else ""))
' &
fi

wait
