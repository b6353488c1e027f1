mix:
  - { tool: lookup, weight: 9, args: { key: "{{index}}" } }
  - { tool: report, weight: 1, args: { key: "{{index}}" } }
