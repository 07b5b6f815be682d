library_sources = [
  channel_sources,
  jail_spawn_sources,
  snapshot_reader_sources,
  files(
    '../../devices/bitmap.c',
    'capture.c',
    'doctor.c',
    'draft.c',
    'ending.c',
    'error.c',
    'extents.c',
    'host.c',
    'image.c',
    'io.c',
    'layers.c',
    'machine.c',
    'monitor.c',
    'paths.c',
    'prepare.c',
    'process.c',
    'request.c',
    'result.c',
    'sandbox.c',
    'store.c',
    'stored.c',
    'text.c',
    'working_set.c',
  ),
]
library_arguments = [
  '-DJIFFY_LIBEXEC="@0@"'.format(helper_folder),
  '-DJIFFY_VERSION="@0@"'.format(meson.project_version()),
]

static_libjiffy = static_library(
  'jiffy',
  library_sources,
  c_args: library_arguments,
  dependencies: threads,
)
libjiffy = declare_dependency(link_with: static_libjiffy, dependencies: threads)
