"""The API server. Only this package imports `kubernetes`.

Every request goes through `transport`, which `credentials`, `authentication` and `client` connect.
`informers` follows objects by `list_watch`, and keeps only the fields that cloudctl reads. `nodes`, `pods`,
`events` and `lease` make the calls for their kinds.
"""
