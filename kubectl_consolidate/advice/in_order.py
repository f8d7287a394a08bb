"""Commands that are shown together, and so may be pasted one after another."""

from collections.abc import Iterable, Sequence

from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.playback.impact import Impact


class InOrder:
    """Words each edit on top of those before it.

    A command that writes a whole list, such as a NodePool's budgets, would otherwise undo an earlier one, and a command
    for a deleted object would fail.
    """

    def __init__(self, writer: FixWriter) -> None:
        self.alone = writer
        self._pasted: dict[Ref, tuple[Edit, ...]] = {}
        self._shown: set[Edit] = set()

    def copy(self) -> "InOrder":
        """For trying out a layout."""
        copied = InOrder(self.alone)
        copied._pasted = dict(self._pasted)
        copied._shown = set(self._shown)
        return copied

    def word(self, edit: Edit, impact: Sequence[Impact] | None = None) -> FixWording | None:
        """Return None if the earlier commands leave nothing for this one to do."""
        if edit in self._shown:
            return None
        earlier = list(dict.fromkeys(each for target in edit.targets for each in self._pasted.get(target, ())))
        if not earlier:
            return self.alone.word(edit, impact)
        snapshot = applied(self.alone.snapshot, *earlier)
        if edit.apply(snapshot) == snapshot:
            return None
        return self.alone.on(snapshot).word(edit, impact)

    def offer(self, edit: Edit) -> None:
        """Note that an alternative's command was shown. It is not shown twice, since it may fail the second time."""
        self._shown.add(edit)

    def paste(self, edit: Edit) -> None:
        """Note that later commands come after this edit."""
        self.offer(edit)
        for target in edit.targets:
            self._pasted[target] = (*self._pasted.get(target, ()), edit)


def word_in_order(writer: FixWriter, edits: Iterable[Edit], impact: Sequence[Impact] | None = None) -> list[FixWording]:
    """Words each edit on top of those before it, and leaves out any that has nothing left to do."""
    commands, wordings = InOrder(writer), []
    for edit in edits:
        if wording := commands.word(edit, impact):
            wordings.append(wording)
            commands.paste(edit)
    return wordings
