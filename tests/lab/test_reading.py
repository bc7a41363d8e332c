"""A log as people really save it gives the same result as a clean one, or a message."""

import gzip
import io

import numpy as np
import polars as pl
import pytest

from authroute.cli.log_options import describe_reading
from authroute.lab.logs import sources
from authroute.lab.logs.log import Hints
from authroute.lab.logs.reader import read_log
from authroute.lab.logs.retries import find_retries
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
        [rows[name].tolist() for name in ("time", "attempts", "approved", "amount_minor")],
        find_retries(log)[0].tolist(),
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
    "zone name": CLEAN.replace(" 15:00:00", " 16:00:00 CET").replace("10:00:30", "10:00:30 UTC"),
    "zone in brackets": CLEAN.replace(" 15:00:00", " 10:00:00 AM (America/New_York)"),
    "zone column": CLEAN.replace(",note", ",TimeZone")
    .replace('"a, b"', "GMT")
    .replace("15:00:00", "16:00:00")
    .replace("20,\n", "20,Europe/Berlin\n"),
    "two unicode forms": CLEAN.replace("Café", "Cafe\u0301", 1),
    "full width": CLEAN.replace(",20,", ",\uff12\uff10,")
    .replace("declined", "\uff44eclined")
    .replace("411111,Alpha", "\uff1411111,\uff21lpha."),
    "money": CLEAN.replace(",10,", ',"10,00 €",').replace(",20,", ',"EUR 20,0",'),
    "minor units": CLEAN.replace("amount", "Amount (cents)")
    .replace("0,\n", "000,\n")
    .replace(',10,"', ',1000,"'),
    "a column of money named like a result": CLEAN.replace("amount", "Authorised (PC)"),
    "not a number": TABLE.write_ndjson().replace("null", "NaN"),
    "epoch": respelt("%s"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "parquet": written(TABLE.write_parquet),
    "excel": written(lambda file: TABLE.write_excel(file, position="B3")),
    "json lines": TABLE.write_ndjson(),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.slow
def test_the_same_log_in_another_form(tmp_path, form):
    clean = essence(read(tmp_path, CLEAN, amount_unit="major"))
    hints = {} if form in ("money", "minor units") else {"amount_unit": "major"}
    assert clean[0][2] == ("Alpha", "Shop", "NA", "52222233") and clean[2] == [0, 1, 0]
    assert essence(read(tmp_path, SAME[form], **hints)) == clean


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
    assert log.skips.counts == {
        "no acquirer": 1,
        "no final result": 1,
        "no readable time": 1,
        "a repeated header or a total": 2,
        "repeating an earlier row": 3,
    }
    assert sorted(log.skips.lines.values()) == [[5, 12], [6, 7, 8], [9], [10], [11]]
    assert (log.rows_read, log.rows_used) == (11, 3)
    assert read(tmp_path, CLEAN + CLEAN, keep_repeats=True).rows_used == 6


def test_rows_of_counts(tmp_path):
    log = read(
        tmp_path,
        "day;psp;attempts;approved\n2027-01-01;a;1.200;900\n2027-01-01;b;17;3\n2027-01-02;b;2;3\n",
    )
    assert np.array([log.rows["attempts"], log.rows["approved"]]).tolist() == [[1200, 17], [900, 3]]
    assert log.skips.counts == {"more approvals than attempts": 1}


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
    assert find_retries(log)[0].tolist() == [0, 1]


@pytest.mark.parametrize("form", ["title", "empty rows", "excel", "json lines", "parquet"])
def test_a_row_is_located_in_its_file(tmp_path, form):
    last = {"title": 7, "empty rows": 10, "excel": 6, "json lines": 3, "parquet": 3}[form]
    assert read(tmp_path, SAME[form]).rows["line"][-1] == last
    assert read(tmp_path, CLEAN.replace("a, b", "a\nb")).rows["line"].tolist() == [2, 4, 5]


def test_a_zone_that_several_countries_use_is_asked_about(tmp_path):
    content = CLEAN.replace(" 15:00:00", " 20:30:00 IST")
    with pytest.raises(LogError, match="which time zone is 'IST'"):
        read(tmp_path, content)
    times = read(tmp_path, content, time_zone="Asia/Kolkata").rows["time"]
    assert times[-1] == read(tmp_path, CLEAN).rows["time"][-1]


def test_known_values_keep_their_meaning_and_the_rest_are_asked_about(tmp_path):
    statuses = "paid_out", "settled", "failed", "requires_payment_method", "parked", "nope"
    content = "psp,status\n" + "".join(f"a,{status}\n" for status in statuses)
    with pytest.raises(LogError, match=r"'parked'.*'nope'"):
        read(tmp_path, content, approved_values=["paid_out"])
    answers = {"declined_values": ["*"], "no_attempt_values": ["Parked"]}
    log = read(tmp_path, content, approved_values=["paid_out"], **answers)
    assert log.rows["approved"].tolist() == [1, 1, 0, 0]
    assert (
        "status, taken as no attempt: parked (1), requires_payment_method (1)"
        in describe_reading(log)
    )
    codes = read(tmp_path, "psp,response code\na,0\na,01\na,1\na,N7\n", approved_values=["00"])
    assert codes.rows["approved"].tolist() == [1, 0, 0, 0]


# Two approvals and a decline, among the other rows that each gateway's export would have.
EXPORTS = {
    "adyen": """Psp Reference,Booking Date,TimeZone,Acquirer,Record Type,Main Amount,Authorised (PC)
0,2027-01-01 09:00:00,CET,a,Settled,5.00,
1,2027-01-01 10:00:00,CET,a,Received,5.00,
1,2027-01-01 10:00:00,CET,a,Authorised,5.00,5.00
1,2027-01-01 11:00:00,CET,a,SentForSettle,5.00,-5.00
2,2027-01-01 10:01:00,CET,a,Authorised,5.00,5.00
2,2027-01-01 10:09:00,CET,a,Cancelled,5.00,-5.00
3,2027-01-01 10:02:00,CET,a,Refused,5.00,
""",
    "stripe": """id,Created date (UTC),Amount,Amount Refunded,Status,processor
1,2027-01-01 10:00,5.00,0.00,Paid,a
2,2027-01-01 10:01,5.00,5.00,Refunded,a
3,2027-01-01 10:02,5.00,0.00,Failed,a
4,2027-01-01 10:03,5.00,0.00,Blocked,a
5,2027-01-01 10:04,5.00,0.00,canceled,a
""",
    "braintree": """Transaction ID,Transaction Type,Transaction Status,Amount Authorized,Processor
1,sale,settled,5.00,a
2,sale,voided,5.00,a
3,sale,processor_declined,5.00,a
4,sale,gateway_rejected,5.00,a
5,credit,settled,5.00,a
""",
    "checkout": """Action ID,Payment ID,Action Type,Approved,Amount,Acquirer Name
x1,1,Authorization,true,5.00,a
x2,1,Capture,true,5.00,a
x3,2,Card Verification,true,5.00,a
x4,3,Authorization,false,5.00,a
x5,1,Refund,false,5.00,a
""",
    "worldpay": """Order Code,Last Event,Amount,Acquirer
1,SETTLED_BY_MERCHANT,5.00,a
2,CANCELLED,5.00,a
3,REFUSED,5.00,a
4,SENT_FOR_AUTHORISATION,5.00,a
""",
    "hyperswitch": """payment_id,attempt_id,connector,status,amount_minor
1,1_1,a,charged,500
2,2_1,a,capture_failed,500
3,3_1,a,failure,500
4,4_1,a,authentication_failed,500
5,5_1,a,router_declined,500
""",
}


@pytest.mark.parametrize("gateway", EXPORTS)
def test_only_authorisations_are_attempts(tmp_path, gateway):
    rows = read(tmp_path, EXPORTS[gateway]).rows
    assert (rows["approved"].tolist(), rows["amount_minor"].tolist()) == ([1, 1, 0], [500] * 3)


def test_a_blank_among_attempts_that_count_from_one(tmp_path):
    log = read(tmp_path, "psp,success,attempt\na,0,1\na,1,2\na,1,\n")
    assert find_retries(log)[0].tolist() == [0, 1, 0]


def test_an_attempt_and_its_later_result_are_one_attempt(tmp_path):
    log = read(
        tmp_path,
        """id,time,psp,status
1,2027-01-01 10:00:00,a,timeout
1,2027-01-01 10:00:02,b,approved
1,2027-01-01 10:05:00,a,declined
2,2027-01-01 10:10:00,a,approved
2,2027-01-01 10:06:00,a,unknown
3,2027-01-01 10:07:00,a,unknown
4,2027-01-01 10:08:00,a,pending
4,2027-01-01 10:09:00,a,pending
5,2027-01-01 12:00:00,a,pending
""",
    )
    assert log.rows["line"].tolist() == [3, 4, 5, 7, 9]
    assert log.rows["approved"].tolist() == [1, 0, 1, 0, 0]
    assert find_retries(log).first.tolist() == [1, 1, 2, 3, 4]
    assert log.skips.counts == {"having its result in a later row": 2, "no final result": 2}


def test_a_like_attempt_is_a_retry_for_exactly_a_minute_wherever_that_minute_lies(tmp_path):
    count = 600
    starts = 1_800_000_000 + 7 * np.arange(count)
    waits = np.resize([1, 59, 60, 61, 119], count)
    table = pl.DataFrame(
        {
            "time": np.concatenate([starts, starts + waits]),
            "acquirer": ["north"] * count + ["south"] * count,
            "status": ["declined"] * count + ["approved"] * count,
            "amount_cents": np.tile(100 + np.arange(count), 2),
        }
    )
    table.write_csv(path := tmp_path / "log.csv")
    retries = find_retries(read_log(path, Hints()))
    assert retries.numbers.tolist() == [0] * count + (waits <= 60).tolist()
