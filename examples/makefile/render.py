"""Turns text into a page: the first paragraph is its title."""

import html
import socket
import sys


def render(text):
    r"""
    >>> print(render("Fish & chips\n\nA <b>old claim."))
    <h1>Fish &amp; chips</h1>
    <p>A &lt;b&gt;old claim.</p>
    """
    title, *paragraphs = html.escape(text.strip()).split("\n\n")
    return "\n".join([f"<h1>{title}</h1>", *(f"<p>{p}</p>" for p in paragraphs)])


if __name__ == "__main__":
    print("<!doctype html>", render(sys.stdin.read()), sep="\n")
    print(f"<footer>Built on {socket.gethostname()}</footer>")
