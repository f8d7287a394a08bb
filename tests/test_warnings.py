"""No type checker reads the templates of warnings."""

import pkgutil
from importlib import import_module
from string import Formatter

from msgspec.structs import fields

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings import warnings


def every_warning():
    modules = [import_module(each.name) for each in pkgutil.iter_modules(warnings.__path__, f"{warnings.__name__}.")]
    members = [each for module in modules for each in vars(module).values()]
    return {each for each in members if isinstance(each, type) and issubclass(each, Caveat)}


def test_a_template_names_only_attributes_of_its_warning():
    for warning in every_warning():
        named = {name for _, name, _, _ in Formatter().parse(warning.template + warning.brief_template) if name}
        assert named <= {each.name for each in fields(warning)} | set(dir(warning)), warning


def test_every_warning_but_a_base_has_a_text():
    wordless = [each for each in every_warning() if not each.template and each.text is Caveat.text]
    assert [each for each in wordless if not each.__subclasses__()] == []
