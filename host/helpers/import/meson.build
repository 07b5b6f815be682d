import_sources = files(
  'bundle.c',
  'catalog.c',
  'choice.c',
  'container.c',
  'digest.c',
  'entries.c',
  'ext4.c',
  'inode.c',
  'main.c',
  'registry.c',
  'report.c',
  'spool.c',
  'tar.c',
  'tree.c',
)
import_dependencies = [libjiffy, archive, ext2fs, jansson, nettle, sqlite, zlib]

import_program = executable(
  'jiffy-import',
  import_sources,
  dependencies: import_dependencies,
  install: true,
  install_dir: helper_folder,
)
