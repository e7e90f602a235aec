import csv
import gc
import io
import random
import sys

from gateway.common.spreadsheet import write_csv

CELLS = None, "", "液氨", 'a "b", c', "two\r\nlines", " x ", 3, 1, 0.0, -1.5, 1e-06, 1e22


def test_it_writes_what_the_csv_module_does():
    choose = random.Random(1)
    for length in (1, 2, 3, 600):
        kinds = [choose.sample(CELLS, count) for count in (1, 2, 3, len(CELLS)) * 10]
        rows = [[choose.choice(cells) for cells in kinds] for _ in range(length)]
        expected = io.StringIO()
        csv.writer(expected).writerows(rows)
        assert write_csv(rows) == f"\ufeff{expected.getvalue()}"


def test_text_is_no_formula_in_a_column_of_any_kind():
    rows = [("=1", -1.0, "a"), ("=1", " -2", "@b")]
    assert write_csv(rows) == "\ufeff'=1,-1.0,a\r\n'=1,' -2,'@b\r\n"


def test_downloads_leave_none_of_their_numbers_in_memory():
    gc.collect()
    before = sys.getallocatedblocks()
    for download in range(20):
        write_csv([["mass flow"], *([download + row / 7] for row in range(200))])
        for row in range(100):
            write_csv([[download + row / 11]])
    gc.collect()
    assert sys.getallocatedblocks() - before < 1000
