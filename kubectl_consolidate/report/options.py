"""How a report is to be shown."""

from kubectl_consolidate.value import Value


class OutputOptions(Value):
    format: str = ""  # as given to -o, with its template
    no_headers: bool = False
    sort_by: str | None = None
    color: str = "auto"
    discount: float = 0.0  # percent
    exit_code: bool = False
