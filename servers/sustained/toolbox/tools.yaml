sources:
  database: { kind: sqlite, database: ":memory:" }
tools:
  lookup:
    kind: sqlite-sql
    source: database
    description: A short query.
    statement: with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000) select sum(i), ? from n
    parameters: [{ name: key, type: integer, description: Any number. }]
  report:
    kind: sqlite-sql
    source: database
    description: A long query.
    statement: with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000) select sum(i), ? from n
    parameters: [{ name: key, type: integer, description: Any number. }]
