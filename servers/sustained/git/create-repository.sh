#!/bin/sh
# Creates the repository that the workload reads: 200 commits of one growing file.
set -e
rm -rf repository
git init -q repository
cd repository
for index in $(seq 200); do
  echo "line $index" >>notes.txt
  git add notes.txt
  git -c user.name=benchmark -c user.email=benchmark@localhost commit -qm "Add line $index"
done
