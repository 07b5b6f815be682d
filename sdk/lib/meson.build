library_sources = [
  channel_sources,
  jail_spawn_sources,
  snapshot_reader_sources,
  files(
    '../../devices/bitmap.c',
    'capture.c',
    'cgroup.c',
    'checkpoint.c',
    'copy.c',
    'doctor.c',
    'draft.c',
    'ending.c',
    'error.c',
    'export.c',
    'extents.c',
    'files.c',
    'host.c',
    'image.c',
    'io.c',
    'keeper.c',
    'kept.c',
    'layers.c',
    'local.c',
    'machine.c',
    'monitor.c',
    'paths.c',
    'pool.c',
    'prepare.c',
    'process.c',
    'publish.c',
    'remote.c',
    'request.c',
    'result.c',
    'sandbox.c',
    'store.c',
    'stored.c',
    'text.c',
    'thread.c',
    'warden.c',
    'working_set.c',
  ),
]
library_arguments = [
  '-DJIFFY_LIBEXEC="@0@"'.format(helper_folder),
  '-DJIFFY_VERSION="@0@"'.format(meson.project_version()),
]

library_dependencies = [threads, dependency('libzstd')]

# With every symbol, for Jiffy's own programs.
static_libjiffy = static_library(
  'jiffy-internal',
  library_sources,
  c_args: library_arguments,
  dependencies: library_dependencies,
  pic: true,
)
libjiffy = declare_dependency(link_with: static_libjiffy, dependencies: library_dependencies)
