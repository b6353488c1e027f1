repeatsIntended: true
mix:
  - { tool: git_status, weight: 6, args: { path: /proc/self/cwd/repository } }
  - { tool: git_log, weight: 3, args: { path: /proc/self/cwd/repository } }
  - { tool: git_blame, weight: 1, args: { path: /proc/self/cwd/repository, filePath: notes.txt } }
