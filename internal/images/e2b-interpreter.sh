# Makes /usr/local a virtual environment over Debian's packages, so that pip may add to them and replace them.
python3 -m venv --system-site-packages --without-pip /usr/local
for name in pip pip3; do
	printf '#!/bin/sh\nexec /usr/local/bin/python3 -m pip "$@"\n' >/usr/local/bin/$name
	chmod +x /usr/local/bin/$name
done

# This compiles what most code needs, and makes Matplotlib's list of fonts.
HOME=/root python3 -c '
import io, ipykernel.kernelapp, matplotlib_inline, pandas, pip._internal.commands.install
import matplotlib.pyplot as plt
pandas.DataFrame({"a": [1]}).plot()
plt.savefig(io.BytesIO())' &
python3 -c 'import scipy.stats, requests'
wait $!
