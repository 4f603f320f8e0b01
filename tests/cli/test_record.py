"""What a report records of the command that made it."""

import datetime
import hashlib
import io
import subprocess
from html import unescape
from pathlib import Path
from shutil import which

import pytest

import worstoff as wo

AUDIT = "--target outcome --prediction outcome --groups region --report r.html --json"


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def digests(done):
    return {each["subject"]: each["digest"] for each in done.json["record"]["fingerprints"]}


def test_fit_and_audit_record_their_files_and_options_but_no_path(run, new_loans):
    here, roles = Path.cwd(), "--target outcome --groups region"
    fit = (
        f"fit {here}/loans.parquet {roles} --model linear --test {here}/new.parquet --out {here}/m"
    )
    fitted = run(f"{fit} --title 'Loans <2027>' --report {here}/r.html --json")
    page = unescape(Path("r.html").read_text("utf-8"))
    assert str(here) not in page + fitted.out
    assert "<h1>Loans <2027></h1>" in page
    assert f"<dd>{datetime.date.today()}</dd>" in page
    command = f"worstoff fit loans.parquet {roles} --model linear --test new.parquet --out m"
    assert f"{command} --title 'Loans <2027>' --report r.html --json" in page
    files = {"Data file": "loans.parquet", "Test data file": "new.parquet", "Model file": "m"}
    for subject, name in files.items():
        assert digests(fitted)[subject] == sha256(name)
        assert sha256(name) in page

    audited = digests(run(f"audit new.parquet {roles} --model {here}/m --report r.html --json"))
    assert audited["Model file"] == sha256("m")
    assert audited["Model"] == digests(fitted)["Model"]
    X, y = new_loans.drop("outcome", "region"), new_loans["outcome"]
    assert audited["Model"] in wo.audit_model(wo.load("m"), X, y).to_html()
    assert audited["Model"] not in wo.audit_model(wo.load("m").fit(X, y), X, y).to_html()


def test_standard_input_is_hashed_as_it_is_read(run, loans, monkeypatch):
    loans.write_csv("t.csv")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    assert digests(run(f"audit - {AUDIT}"))["Data file"] == sha256("t.csv")


@pytest.mark.skipif(not which("sha256sum"), reason="sha256sum is not installed")
def test_a_folder_can_be_checked_with_sha256sum(run, loans):
    loans.write_parquet("parts", partition_by="region")
    line = "find . -name '*.parquet' | LC_ALL=C sort | xargs sha256sum | sha256sum"
    printed = subprocess.check_output(["sh", "-c", line], cwd="parts", text=True)
    assert digests(run(f"audit parts {AUDIT}"))["Data files"] == printed.split()[0]


def test_without_a_report_the_same_rows_give_the_same_json(run, loans):
    loans.write_csv("t.csv")
    roles = AUDIT.replace("--report r.html", "")
    first, second = (run(f"audit {name} {roles}").json for name in ("t.csv", "loans.parquet"))
    assert first["record"] == second["record"]
    assert first["record"]["fingerprints"]
