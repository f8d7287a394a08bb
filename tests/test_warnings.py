"""Warnings on a terminal and after a what-if. `sources/test_stored_warnings.py` words every stored one."""

from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.findings import warnings


def test_a_hint_follows_the_message_and_is_left_out_in_brief():
    notice = Notice("Prices are old. They are from May.", "Give --prices.")
    assert (notice.text, notice.brief) == ("Prices are old. They are from May. Give --prices.", "Prices are old.")


def test_a_template_counts_nouns_and_cuts_lists_short():
    assert "lacks 1 Node that" in warnings.ObjectsMissing("Node", 1).text
    assert "lacks 1,200 Nodes that" in warnings.ObjectsMissing("Node", 1200).text
    assert "PDB a, b, c and 1 more," in warnings.PdbsMissing(("a", "b", "c", "d")).text
