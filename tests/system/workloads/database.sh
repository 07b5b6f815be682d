#!/bin/sh
# database.sh start | load | audit: PostgreSQL with pgbench's tables. Run it as the user postgres.
set -eu
case $1 in
start)
    pg_ctlcluster 15 main start -- --timeout=900
    pgbench --initialize --init-steps=dt --quiet
    psql --quiet --command "
        CREATE EXTENSION amcheck;
        INSERT INTO pgbench_branches VALUES (1, 0);
        INSERT INTO pgbench_tellers SELECT n, 1, 0 FROM generate_series(1, 10) n;
        INSERT INTO pgbench_accounts SELECT n, 1, 0 FROM generate_series(1, 100000) n"
    pgbench --initialize --init-steps=p --quiet
    ;;
load)
    exec pgbench --no-vacuum --client=4 --time=86400
    ;;
audit) # Cuts the load off, and prints whether all four sums agree, and the sound indexes.
    psql --output=/dev/null --command "
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgbench'"
    psql --no-align --tuples-only --field-separator=' ' --command "
        SELECT coalesce(sum(delta), 0) = ALL (ARRAY[(SELECT sum(abalance) FROM pgbench_accounts),
                                                    (SELECT sum(tbalance) FROM pgbench_tellers),
                                                    (SELECT sum(bbalance) FROM pgbench_branches)]),
               (SELECT count(bt_index_check(oid, true)) FROM pg_class
                WHERE relname LIKE 'pgbench%pkey')
        FROM pgbench_history"
    ;;
esac
