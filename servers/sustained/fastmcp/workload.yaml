data: queries.csv
mix:
  - { tool: fetch, weight: 5, args: { url: "page-{{index}}" } }
  - { tool: render, weight: 2, args: { page: "page-{{index}}" } }
  - { tool: lookup, weight: 3, args: { query: "{{data.query}}" } }
