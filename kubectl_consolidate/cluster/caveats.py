"""The base of warnings. Each warning is a class in `findings/warnings/`."""

from string import Formatter
from typing import ClassVar

from kubectl_consolidate.value import Value


class Caveat(Value):
    """A warning: something that was assumed, could not be read, or limits the answer.

    A snapshot file stores the name of the class and of its fields, so neither may change once it is released.
    """

    # True if no field can hold a name, a path or a server's words. Redaction leaves out every other warning.
    is_public: ClassVar[bool] = False
    # True if any verdict could be wrong because of it. When warnings are folded, these come first.
    is_severe: ClassVar[bool] = False
    # Format strings for `text` and `brief`, which name attributes. A warning that needs more overrides those instead.
    template: ClassVar[str] = ""
    brief_template: ClassVar[str] = ""

    @property
    def text(self) -> str:
        """The warning in whole sentences."""
        return self._filled(self.template)

    @property
    def brief(self) -> str:
        """One short sentence, for when the warnings together would take more than two lines."""
        return self._filled(self.brief_template) or f"{self.text.partition('. ')[0].rstrip('.')}."

    @property
    def partial_kind(self) -> str:
        """The kind of which the input holds only a part, if that is the warning. No verdict is then worked out."""
        return ""

    def _filled(self, template: str) -> str:
        """Return the template with this warning's attributes in it. A tuple is written with commas."""
        values = {name: getattr(self, name) for _, name, _, _ in Formatter().parse(template) if name}
        lists = {name: ", ".join(value) for name, value in values.items() if isinstance(value, tuple)}
        return template.format_map(values | lists)

    def __str__(self) -> str:
        return self.text
