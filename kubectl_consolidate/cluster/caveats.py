"""The base of warnings. Each warning is a class in `findings/warnings/`."""

from typing import ClassVar

from kubectl_consolidate.value import Value


class Caveat(Value):
    """A warning: something that was assumed, could not be read, or limits the answer.

    A snapshot file stores the name of the class and of its fields, so neither may change once it is released.
    """

    # True if no field can hold a name, a path or a server's words. Redaction leaves out every other warning.
    is_public: ClassVar[bool] = False

    @property
    def text(self) -> str:
        """The warning in whole sentences."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text
