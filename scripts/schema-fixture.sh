#!/bin/sh
# Writes today's schema, filled by a hub at work, into test/fixtures/schemas for both stores.
# Run it after adding a migration, and commit the files. Tests open them from then on.
set -eu
cd "$(dirname "$0")/.."
TEST_DATABASE_URL=$(scripts/postgres.sh start)
export TEST_DATABASE_URL
trap 'scripts/postgres.sh stop "$TEST_DATABASE_URL"' EXIT
WRITE_SCHEMA_FIXTURE=1 npx vitest run test/schemas.test.ts --testNamePattern "today's schema"
ls test/fixtures/schemas
