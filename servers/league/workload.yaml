mix:
  - { tool: add, weight: 7, args: { a: 2, b: 3 }, expect: { contains: "5" } }
  - { tool: lookup, weight: 3, args: { key: "item-{{index}}" } }
