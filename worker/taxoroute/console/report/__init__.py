"""A range of dates for a manager: volume, error and the wait in triage. Start at `report`.

`coverage` says which of the chosen days there are figures for, `waits` reads the queues' index, and
`spreadsheet` writes the download.
"""
