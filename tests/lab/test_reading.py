"""A log as people really save it gives the same result as a clean one, or a message."""

import gzip
import io

import numpy as np
import polars as pl
import pytest

from authroute.lab.logs import sources
from authroute.lab.logs.reader import Hints, read_log
from authroute.lab.logs.retries import number_attempts
from authroute.lab.logs.roles import LogError

CLEAN = """time,merchant,country,bin,acquirer,status,amount,note
2027-01-13 10:00:00,Café,DE,411111,Alpha,declined,10,"a, b"
2027-01-13 10:00:30,Café,DE,411111,Beta,approved,10,
2027-02-01 15:00:00,Shop,NA,52222233,Alpha,approved,20,
"""
TABLE = pl.read_csv(io.StringIO(CLEAN), try_parse_dates=True)


def read(tmp_path, content, name="log.csv", **hints):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, Hints(**hints))


def essence(log):
    rows = log.rows
    return (
        [
            (log.acquirers[a], *log.segments.row(s))
            for a, s in zip(rows["acquirer"], rows["segment"].tolist(), strict=True)
        ],
        [rows[name].tolist() for name in ("time", "attempts", "approved")],
        number_attempts(log)[0].tolist(),
    )


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def respelt(spelling):
    return TABLE.with_columns(pl.col("time").dt.strftime(spelling)).write_csv()


SAME = {
    "semicolons": TABLE.write_csv(separator=";"),
    "tabs": TABLE.write_csv(separator="\t"),
    "windows": ("sep=,\n" + CLEAN).replace("\n", "\r\n").encode("cp1252"),
    "utf-16": TABLE.write_csv(separator="\t").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "title": 'Payments export\n"January, 2027"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "headers": CLEAN.replace("time,merchant,country", " Creation Date ,MERCHANT_ID,Issuer Country"),
    "values": CLEAN.replace(",DE,", ",Germany,")
    .replace("approved", " Authorised")
    .replace("Alpha,a", "ALPHA ,a"),
    "card number": CLEAN.replace("411111", "4111111111111111"),
    "day first": respelt("%d.%m.%Y %H:%M:%S"),
    "month first": respelt("%-m/%-d/%y %-I:%M:%S %p"),
    "month name": respelt("%d %b %Y %H:%M:%S"),
    "zone": CLEAN.replace(" 15:00:00", "T16:00:00.000+01:00"),
    "epoch": respelt("%s"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "parquet": written(TABLE.write_parquet),
    "excel": written(lambda file: TABLE.write_excel(file, position="B3")),
    "json lines": TABLE.write_ndjson(),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_log_in_another_form(tmp_path, form):
    clean = essence(read(tmp_path, CLEAN))
    assert clean[0][2] == ("Alpha", "Shop", "NA", "52222233") and clean[2] == [0, 1, 0]
    assert essence(read(tmp_path, SAME[form])) == clean


def test_chunks_never_split_a_record(tmp_path, monkeypatch):
    text = CLEAN + CLEAN.partition("\n")[2].replace("a, b", "a\nb\nc") * 50
    whole = essence(read(tmp_path, text))
    monkeypatch.setattr(sources, "_CHUNK_CHARACTERS", 53)
    assert essence(read(tmp_path, text)) == whole


@pytest.mark.parametrize(
    ("content", "question", "hints"),
    [
        (
            CLEAN.replace("note", "psp"),
            "both 'acquirer' and 'psp'",
            {"columns": {"acquirer": "acquirer"}},
        ),
        (
            CLEAN.replace("2027-01-13", "03/01/2027").replace("2027-02-01", "01/02/2027"),
            "--date-order",
            {"date_order": "dmy"},
        ),
        (
            CLEAN.replace("approved", "Y1"),
            "does 'Y1' in column 'status' mean approved",
            {"approved_values": ["y1"]},
        ),
        (
            CLEAN.replace("acquirer", "via"),
            "--column acquirer=HEADER",
            {"columns": {"acquirer": "Via"}},
        ),
        (
            CLEAN.replace("amount", "total"),
            "does each row stand for 'total'",
            {"columns": {"attempts": ""}},
        ),
    ],
)
def test_it_asks_and_takes_the_answer(tmp_path, content, question, hints):
    with pytest.raises(LogError, match=question):
        read(tmp_path, content)
    assert read(tmp_path, content, **hints).rows["approved"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"PAR1junk",
        b"PK\x03\x04junk",
        gzip.compress(CLEAN.encode(), mtime=0)[:40],
        b"{oops",
        bytes(range(256)),
    ],
)
def test_a_broken_file_gets_a_message(tmp_path, content):
    with pytest.raises(LogError):
        read(tmp_path, content)


def test_every_row_is_accounted_for(tmp_path):
    odd = "2027-02-01,S,DE,,,approved\n2027-02-01,S,DE,,Beta,pending\n"
    odd += "soon,S,DE,,Beta,approved\nTotal,,,,,,40\n"
    log = read(tmp_path, CLEAN + CLEAN + odd)
    assert log.skipped == {
        "no acquirer": 1,
        "no final result": 1,
        "no readable time": 1,
        "a repeated header or a total": 2,
    }
    assert (log.rows_read, log.rows_used) == (11, 6)


def test_rows_of_counts(tmp_path):
    log = read(
        tmp_path,
        "day;psp;attempts;approved\n2027-01-01;a;1.200;900\n2027-01-01;b;17;3\n2027-01-02;b;2;3\n",
    )
    assert np.array([log.rows["attempts"], log.rows["approved"]]).tolist() == [[1200, 17], [900, 3]]
    assert log.skipped == {"more approvals than attempts": 1}


def test_adyens_payment_details_report(tmp_path):
    header = (
        "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment "
        "Method,Creation Date,"
    )
    header += (
        "Amount,Type,Shopper Name,Shopper PAN,Shopper Country,Issuer Name,Issuer Id,Issuer Country,"
    )
    row = (
        "Co,Shop,8816,order-1,visa,2027-01-01 10:00:0{},5.00,{},A "
        "Name,1111,FR,Bank,411111,NL,{},Acq\n"
    )
    rows = row.format(0, "Refused", "NOT_ENOUGH_BALANCE") + row.format(5, "Settled", "APPROVED")
    log = read(tmp_path, header + "Acquirer Response,Acquirer\n" + rows)
    assert (log.mapping["bin"], log.mapping["approved"]) == ("Issuer Id", "Acquirer Response")
    assert log.segments.row(0) == ("Co", "Shop", "NL", "Bank", "411111", "visa")
    assert number_attempts(log)[0].tolist() == [0, 1]
