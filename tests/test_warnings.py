"""Warnings in words, and on a terminal. `sources/test_stored_warnings.py` words every stored one."""

import os
import sys
import termios

from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.findings import warnings
from kubectl_consolidate.report.terminal import warn


def test_a_hint_follows_the_message_and_is_left_out_in_brief():
    notice = Notice("Prices are old. They are from May.", "Give --prices.")
    assert (notice.text, notice.brief) == ("Prices are old. They are from May. Give --prices.", "Prices are old.")


def test_a_template_counts_nouns_and_cuts_lists_short():
    assert "lacks 1 Node that" in warnings.ObjectsMissing("Node", 1).text
    assert "lacks 1,200 Nodes that" in warnings.ObjectsMissing("Node", 1200).text
    assert "lacks 2 EC2NodeClass" in warnings.ObjectsMissing("EC2NodeClass", 2).text
    assert "PDB a, b, c and 1 more," in warnings.PdbsMissing(("a", "b", "c", "d")).text


def test_a_warning_wraps_on_a_terminal_and_is_one_line_in_a_pipe(monkeypatch, capsys):
    text = "Give the version with --karpenter-version, or any verdict could be wrong."
    warn(text)
    assert capsys.readouterr().err == f"warning: {text}\n"
    terminal, its_end = os.openpty()
    termios.tcsetwinsize(its_end, (24, 40))
    with open(its_end, "w", encoding="utf-8") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        warn(text)
        shown = b""
        while b"wrong." not in shown:
            shown += os.read(terminal, 1000)
    os.close(terminal)
    rows = shown.decode().splitlines()
    assert " ".join(rows) == f"warning: {text}"
    assert max(map(len, rows)) <= 40
