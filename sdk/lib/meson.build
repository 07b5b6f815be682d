library_sources = channel_sources + files(
  'error.c',
  'paths.c',
  'process.c',
  'request.c',
  'result.c',
  'text.c',
)

static_libjiffy = static_library(
  'jiffy',
  library_sources,
  c_args: ['-DJIFFY_LIBEXEC="@0@"'.format(helper_folder)],
  dependencies: threads,
)
libjiffy = declare_dependency(link_with: static_libjiffy, dependencies: threads)
