# Every table of a database, with new tables and changed columns as they come.

source = Source("Shop", table_re=".*")
source.enableDDL()

Flow("copy").read_from(source).write_to("Reports").save()

start copy
wait copy
