"""Runs IPython's kernel with the results and the variables that programs for E2B expect."""

import contextlib
import importlib
import json
import os
import random
import sys
import time

try:
    import zmq
    from ipykernel.kernelapp import IPKernelApp
except ImportError as missing:
    sys.exit(f"{missing}; use the template code-interpreter-v1, or install ipykernel in this one")

from IPython.display import display

import sandbox_charts

# Init holds each message in its own memory.
MAX_MESSAGE = 64 << 20
MAX_TABLE_CELLS = 1_000_000

app = IPKernelApp.instance()
app.initialize(["-f", sys.argv[1], "--HistoryManager.enabled=False", "--InteractiveShell.colors=nocolor", "--PlainTextFormatter.max_seq_length=0"])
# Otherwise the output that a slow client has not read is dropped.
app.iopub_thread.socket.setsockopt(zmq.SNDHWM, 0)
pack = app.session.pack


def pack_bounded(content):
    packed = pack(content)
    if len(packed) <= MAX_MESSAGE:
        return packed
    text = f"[{len(packed) >> 20} MiB of output were left out: the limit is {MAX_MESSAGE >> 20} MiB at once, so write it to a file]\n"
    return pack({"name": "stderr", "text": text, "data": {"text/plain": text}, "ename": content.get("ename"), "evalue": text})


app.session.pack = pack_bounded
sandbox_variables = None
displaced = {}


def put(variables):
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    time.tzset()


def reseed():
    """All sandboxes of a template begin with the same generators."""
    random.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "ssl" in sys.modules:
        sys.modules["ssl"].RAND_add(os.urandom(32), 32)


def before_cell(_):
    global sandbox_variables, displaced
    given = app.kernel.get_parent("shell")["metadata"]
    now = dict(entry.split("=", 1) for entry in given["sandbox_variables"])
    if sandbox_variables is None:
        reseed()
        sandbox_variables = {}
        sys.path[:0] = [path for path in now.get("PYTHONPATH", "").split(":") if path and path not in sys.path]
    # What the code has set itself stays, unless the sandbox's value changes.
    put({name: now.get(name) for name in now | sandbox_variables if now.get(name) != sandbox_variables.get(name)})
    sandbox_variables = now
    for_cell = given["cell_variables"] or {}
    displaced = {name: os.environ.get(name) for name in for_cell}
    put(for_cell)
    importlib.invalidate_caches()


app.shell.events.register("pre_run_cell", before_cell)
app.shell.events.register("post_run_cell", lambda _: put(displaced))


def table(frame):
    if frame.size > MAX_TABLE_CELLS:
        return {}
    return {"application/x-sandbox-table+json": {str(name): [sandbox_charts.plain(cell) for cell in column] for name, column in frame.items()}}


def as_json(value):
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return {"application/json": json.loads(json.dumps(value, allow_nan=False))}
    return {}


def chart(figure):
    # A figure that cannot be described still has its picture.
    with contextlib.suppress(Exception):
        return {"application/x-sandbox-chart+json": sandbox_charts.describe(figure)}
    return {}


formatter = app.shell.display_formatter.mimebundle_formatter
formatter.for_type_by_name("matplotlib.figure", "Figure", chart)
for module in "pandas", "pandas.core.frame":
    formatter.for_type_by_name(module, "DataFrame", table)
for kind in list, dict:
    formatter.for_type(kind, as_json)

with contextlib.suppress(ImportError):
    from PIL.Image import Image

    save = Image.save

    def save_and_show(image, fp, *args, **options):
        save(image, fp, *args, **options)
        if isinstance(fp, (str, os.PathLike)):
            display(image)

    Image.save = save_and_show

if "--preload" in sys.argv:
    for module in "numpy.random", "pandas", "matplotlib.pyplot", "matplotlib.backends.backend_agg":
        with contextlib.suppress(ImportError):
            importlib.import_module(module)

app.start()
