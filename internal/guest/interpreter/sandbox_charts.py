"""Describes a figure of Matplotlib as the data that E2B's SDKs call a chart."""

import math
import numbers
import re


def plain(value):
    """Returns a value that JSON can hold."""
    if isinstance(value, (str, bool)) or value is None:
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if str(value) in ("NaT", "<NA>"):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def describe(figure):
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) == 1:
        return charts[0] | {"title": charts[0]["title"] or figure.get_suptitle() or None}
    return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}


def describe_axes(axes):
    chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        label, ticks = axis.get_label_text(), axis.get_majorticklocs()
        unit = re.search(r"\(([^()]+)\)\s*$|\[([^][]+)\]\s*$", label)
        chart |= {
            f"{name}_label": label or None,
            f"{name}_unit": unit and (unit[1] or unit[2]),
            f"{name}_scale": scale(axis),
            f"{name}_ticks": coordinates(axis, ticks),
            f"{name}_tick_labels": [text.get_text() for text in axis.get_majorticklabels()],
        }
    if axes.name == "rectilinear":
        for kind, find in ("pie", wedges), ("box_and_whisker", boxes), ("bar", bars), ("scatter", dots), ("line", lines):
            if elements := find(axes):
                return chart | {"type": kind, "elements": elements}
    return chart


def scale(axis):
    converter = type(axis.get_converter()).__name__
    if "Categor" in converter:
        return "categorical"
    return "datetime" if "Date" in converter or "Period" in converter else axis.get_scale()


def coordinates(axis, values):
    from matplotlib.dates import num2date

    if scale(axis) != "datetime":
        return [plain(float(value)) for value in values]
    # pandas counts the periods of a regular series, where Matplotlib counts days.
    if frequency := getattr(axis, "freq", None):
        from pandas import Period

        return [Period(ordinal=int(value), freq=frequency).start_time.isoformat() for value in values]
    return [num2date(value).replace(tzinfo=None).isoformat() if math.isfinite(value) else None for value in values]


def label_of(artist, kind, index):
    label = artist.get_label() or "_"
    return f"{kind} {index}" if label.startswith("_") else label


def name_at(axis, position):
    """Returns the text of the tick that names a bar or a box, or else its position."""
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels())
    tick, text = min(ticks, key=lambda pair: abs(pair[0] - position), default=(None, None))
    is_named = scale(axis) == "categorical" or type(axis.get_major_locator()).__name__ == "FixedLocator"
    return text.get_text() if is_named and text and abs(tick - position) <= 0.5 else str(coordinates(axis, [position])[0])


def series(axes, label, points):
    return {"label": label, "points": list(zip(coordinates(axes.xaxis, points[:, 0]), coordinates(axes.yaxis, points[:, 1])))}


def lines(axes):
    drawn = [line for line in axes.lines if len(line.get_xydata()) and line.get_transform() == axes.transData]
    return [series(axes, label_of(line, "Line", i), line.get_xydata()) for i, line in enumerate(drawn)]


def dots(axes):
    from matplotlib.collections import PathCollection

    drawn = [c for c in axes.collections if isinstance(c, PathCollection)]
    return [series(axes, label_of(c, "Group", i), c.get_offsets()) for i, c in enumerate(drawn)]


def wedges(axes):
    from matplotlib.patches import Wedge

    return [{"label": w.get_label(), "angle": round(float(w.theta2 - w.theta1), 4), "radius": plain(w.r)} for w in axes.patches if isinstance(w, Wedge)]


def bars(axes):
    from matplotlib.container import BarContainer

    found = []
    for i, group in enumerate(c for c in axes.containers if isinstance(c, BarContainer)):
        along = int(group.orientation == "horizontal")
        for bar, value in zip(group, group.datavalues):
            label = name_at((axes.xaxis, axes.yaxis)[along], bar.get_center()[along])
            found.append({"label": label, "group": label_of(group, "Group", i), "value": plain(value)})
    return found


def boxes(axes):
    """Matplotlib keeps no record of a box plot, only its lines: two whiskers, two caps, the median and the outliers."""
    drawn = [line.get_xydata() for line in axes.lines]
    found = []
    for i in range(len(drawn) - 4):
        low, high, low_cap, high_cap, median = five = drawn[i : i + 5]
        if any(len(points) != 2 for points in five):
            continue
        for along, value in (0, 1), (1, 0):
            is_box = len({*low[:, along], *high[:, along]}) == 1 and len({*median[:, value]}) == 1
            if is_box and {*low_cap[:, value]} == {low[1, value]} and {*high_cap[:, value]} == {high[1, value]}:
                outliers = [line for line in axes.lines[i + 5 : i + 7] if line.get_linestyle() == "None" and line.get_marker() != "^"]
                ends = {"min": low[1], "first_quartile": low[0], "median": median[0], "third_quartile": high[0], "max": high[1]}
                box = {name: plain(point[value]) for name, point in ends.items()}
                box["outliers"] = coordinates(axes.yaxis, outliers[0].get_xydata()[:, value]) if outliers else []
                found.append(box | {"label": name_at((axes.xaxis, axes.yaxis)[along], low[0, along])})
                break
    return found
