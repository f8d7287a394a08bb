"""Warnings. Most are a `Notice`; those that a snapshot stores are classes in `findings/warnings.py`."""

from typing import ClassVar

from kubectl_consolidate.value import Value


class Caveat(Value):
    """A warning: something that was assumed, could not be read, or limits the answer."""

    # True if no field can hold a name, a path or a server's words. Redaction leaves out every other warning.
    is_public: ClassVar[bool] = False
    # True if any verdict could be wrong because of it. When warnings are folded, these come first.
    is_severe: ClassVar[bool] = False

    @property
    def message(self) -> str:
        """What is wrong, in whole sentences."""
        raise NotImplementedError

    @property
    def hint(self) -> str:
        """What to type next. A page leaves it out, since its reader did not run the command."""
        return ""

    @property
    def short(self) -> str:
        """What stands for it when warnings are folded, if its first sentence will not do."""
        return ""

    @property
    def partial_kind(self) -> str:
        """The kind of which the input holds only a part, if that is the warning. No verdict is then worked out."""
        return ""

    @property
    def text(self) -> str:
        return f"{self.message} {self.hint}".rstrip()

    @property
    def brief(self) -> str:
        return self.short or f"{self.message.partition('. ')[0].rstrip('.')}."

    def __str__(self) -> str:
        return self.text


class Notice(Caveat):
    """A warning that is worded where it arises, because nothing needs to tell it from the others."""

    message: str
    hint: str = ""
    short: str = ""


class SevereNotice(Notice):
    is_severe = True
