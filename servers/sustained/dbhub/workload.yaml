mix:
  - tool: execute_sql
    weight: 97
    args: { sql: "select * from employee where emp_no > {{index}} limit 5" }
  - tool: execute_sql
    weight: 3
    args:
      sql: "with recursive n(i) as (select 1 union all select i + 1 from n where i < 500000) select sum(i), {{index}} from n"
