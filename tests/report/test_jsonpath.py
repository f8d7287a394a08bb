"""JSONPath, custom columns and --sort-by give what real kubectl gives for the same document."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.jsonpath import Template
from kubectl_consolidate.report.output import OutputOptions, emit, template_printer
from tests.support.apiserver import binary


def item(name, **fields):
    return {"apiVersion": "v1", "kind": "Report", "metadata": {"name": name}, "node": name, **fields}


ITEMS = [
    item(
        "node-10",
        price=0.768,
        pods=12,
        verdict="blocked",
        marked=False,
        labels={"karpenter.sh/nodepool": "general"},
        findings=[{"code": "PDBBlocks", "objects": ["a", "b"]}, {"code": "ConsolidateAfter", "note": "x < y && z"}],
    ),
    item(
        "node-9", price=2.5, hours=2.0, pods=3, verdict="delete", marked=True, savings=2.5, findings=[{"code": "Empty"}]
    ),
    item("node-a", price=0.00004, pods=0, verdict="keep (for now)", marked=True, savings=0.5),
]
DOCUMENT = {"apiVersion": "v1", "kind": "ReportList", "metadata": {}, "items": ITEMS}
RESOURCES = [{"name": "reports", "singularName": "report", "kind": "Report", "namespaced": False, "verbs": ["list"]}]
PAGES = {
    "/api": {"versions": ["v1"]},
    "/apis": {"groups": []},
    "/api/v1": {"groupVersion": "v1", "resources": RESOURCES},
    "/api/v1/reports": DOCUMENT,
}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(PAGES.get(self.path.partition("?")[0], {})).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def kubectl_get(tmp_path_factory):
    kubectl, home = binary("kubectl"), tmp_path_factory.mktemp("home")
    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        command = [kubectl, f"--server=http://127.0.0.1:{server.server_port}", "get", "reports"]
        yield lambda *flags: subprocess.run([*command, *flags], env={"HOME": home}, capture_output=True, text=True)
        server.shutdown()


@pytest.fixture
def ours(capsys):
    def show(output, document=DOCUMENT, **options):
        emit(OutputOptions(format=output, **options), document=lambda: document, text=None, names=())
        return capsys.readouterr().out

    return show


TEMPLATES = [
    "{.items[*].node}",
    "{$.items[0].node} and { .items[-1].node }!",
    "{.items[*].price}|{.items[*].pods}|{.items[*].marked}|{.items[*].savings}",
    "{.items[1:].node}|{.items[:2].node}|{.items[::2].node}|{.items[-2:].node}|{.items[0,2].node}",
    "{.items[*]['node', 'pods']}",
    r"{.items[0].labels.karpenter\.sh/nodepool}|{.items[0].labels['karpenter\.sh/nodepool']}",
    "{.items[0]['metadata.name']}|{.items[0].labels.*}|{.items.*.node}",
    "{.items[0].findings}|{.items[1]}",
    "{.items[*].absent}{.absent[0].deeper}",
    "{.items[0]..code}|{..savings}",
    '{.items[?(@.verdict=="blocked")].node}',
    "{.items[?(@.verdict != 'keep (for now)')].node}",
    "{.items[?(@.pods>=3)].node}|{.items[?(@.price<0.5)].node}|{.items[?(@.marked==true)].node}",
    "{.items[?(@.savings)].node}|{.items[?(@.savings==@.price)].node}",
    '{.items[?(@.findings[0].code=="Empty")].node}',
    r'{range .items[*]}{.node}{"\t"}{.price}{"\n"}{end}done',
    r"{range .items[*]}{@.node}:{range .findings[*]} {.code}{end}{'\n'}{end}",
    '{range .items[?(@.pods>99)]}{.node}{end}{"}é"}',
    "no braces }",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_jsonpath_matches_kubectl(kubectl_get, ours, template):
    theirs = kubectl_get("-o", f"jsonpath={template}")
    assert theirs.returncode == 0, theirs.stderr
    assert ours(f"jsonpath={template}") == theirs.stdout


@pytest.mark.parametrize(
    "output",
    [
        "jsonpath-as-json={.items[*].node}",
        "jsonpath-as-json={.items[0].findings}{.absent}",
        "custom-columns=NODE:.node,P:pods,PRICE:{.price},SAVINGS:.savings,M:.marked",
        r"custom-columns=POOL:.labels.karpenter\.sh/nodepool,CODES:.findings[*].code,ALL:.findings",
        'custom-columns=NODE:.node,EMPTY:.findings[?(@.code=="Empty")].code',
    ],
)
def test_other_formats_match_kubectl(kubectl_get, ours, output):
    assert ours(output) == kubectl_get("-o", output).stdout


@pytest.mark.parametrize("field", [".node", "price", "{.pods}", ".savings", ".verdict", ".findings[0].code"])
def test_sorting_matches_kubectl(kubectl_get, ours, field):
    output = "custom-columns=NODE:.node,PODS:.pods"
    theirs = kubectl_get("-o", output, "--no-headers", "--sort-by", field).stdout
    assert ours(output, no_headers=True, sort_by=field) == theirs


@pytest.mark.parametrize(
    "output",
    [
        "jsonpath=",
        "jsonpath={.items",
        "jsonpath={.items[}",
        "jsonpath={.items[x]}",
        "jsonpath={.items[::0]}",
        "jsonpath={items}",
        "jsonpath={end}",
        'jsonpath={"open}',
        r'jsonpath={"\x"}',
        "jsonpath={.items[?(@.pods=3)]}",
        "custom-columns=",
        "custom-columns=NODE",
    ],
)
def test_what_kubectl_cannot_parse_is_a_usage_error(kubectl_get, output):
    assert kubectl_get("-o", output).returncode == 1
    with pytest.raises(UsageError):
        template_printer(*output.split("=", 1))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{.items[7]}", "index 7 is out of bounds"),
        ("{.kind[0]}", "needs a list, but found text"),
        ("{.items[?(@.node>1)]}", "cannot compare text with a number"),
        ('{.items[?(@.findings[*].code=="Empty")]}', "one value at a time"),
    ],
)
def test_a_path_that_does_not_suit_the_document_fails_as_in_kubectl(kubectl_get, ours, template, cause):
    assert kubectl_get("-o", f"jsonpath={template}").returncode == 1
    with pytest.raises(ConsolidateError, match=cause):
        ours(f"jsonpath={template}")


def test_a_price_can_be_compared_with_a_whole_number(ours):
    assert ours("jsonpath={.items[?(@.price>1)].node}") == "node-9"


def test_an_empty_list_does_not_hide_the_items_after_it(ours):
    document = {"items": [{"findings": []}, {"findings": ({"code": "Empty"},)}]}
    assert ours("jsonpath={.items[*].findings[*].code}", document) == "Empty"
    assert ours("custom-columns=FIRST:.findings[0].code", document) == "FIRST\n<none>\nEmpty\n"


@pytest.mark.parametrize(
    ("field", "cause"), [(".prise", "no item has the field"), (".findings", "a list or an object")]
)
def test_a_field_that_cannot_be_sorted_by_is_named(ours, field, cause):
    with pytest.raises(ConsolidateError, match=cause):
        ours("json", sort_by=field)


@pytest.mark.parametrize("template", ["{" + ".a" * 1000 + "}", "{range .a}" * 1000])
def test_an_enormous_template_is_refused(template):
    with pytest.raises(UsageError, match="over 200"):
        template_printer("jsonpath", template)


@pytest.mark.parametrize("path", ["." * 60 + "node", ".items" + "[0,0]" * 40])
def test_a_path_whose_work_would_explode_is_refused(path):
    with pytest.raises(UsageError, match="over 4 recursive descents and unions"):
        Template(f"{{{path}}}")
