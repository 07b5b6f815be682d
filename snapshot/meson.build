# libjiffy reads snapshots with the same code as the monitor.
snapshot_reader_sources = files('checksum.c', 'snapshot.c')
snapshot_sources = snapshot_reader_sources + files('originals.c', 'pager.c', 'restore.c')
