"""A lasting copy of every pod's journal, in an object store or a folder.

    journal/DAY/NAME.journal   a piece: consecutive records of one writer, led by their context
    late/DAY/NAME.late         the records of another day's piece that bear on this day's payments
    index/DAY/NAME.ids         which of a run's pieces hold each payment

DAY is in UTC. NAME is a first sequence number, the journal's writer, and the id of a run: a series
of pieces that one process copied on one day.

What always holds:

- No two processes write one object, and nothing is deleted. Only a run's index is ever replaced.
- A record may be copied twice, as after a crash. Readers take it once, by writer and sequence.
- A day's pieces and late records are all that there is on the payments made that day.
"""
