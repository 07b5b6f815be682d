library_sources = [
  channel_sources,
  jail_spawn_sources,
  snapshot_reader_sources,
  files(
    '../../devices/bitmap.c',
    '../net/name.c',
    '../net/rule.c',
    'capture.c',
    'cgroup.c',
    'checkpoint.c',
    'confinement.c',
    'copy.c',
    'digest.c',
    'doctor.c',
    'draft.c',
    'emulated.c',
    'ending.c',
    'error.c',
    'export.c',
    'extents.c',
    'facts.c',
    'files.c',
    'fit.c',
    'helper.c',
    'host.c',
    'image.c',
    'importer.c',
    'io.c',
    'jailed.c',
    'keeper.c',
    'kept.c',
    'layers.c',
    'links.c',
    'listing.c',
    'local.c',
    'machine.c',
    'memo.c',
    'monitor.c',
    'mounts.c',
    'network.c',
    'network_plan.c',
    'paths.c',
    'pool.c',
    'prepare.c',
    'process.c',
    'prune.c',
    'publish.c',
    'remote.c',
    'request.c',
    'result.c',
    'sandbox.c',
    'settings.c',
    'spawner.c',
    'store.c',
    'stored.c',
    'text.c',
    'thread.c',
    'trial.c',
    'volume.c',
    'warden.c',
    'working_set.c',
  ),
]
library_arguments = [
  '-DJIFFY_LIBEXEC="@0@"'.format(helper_folder),
  '-DJIFFY_VERSION="@0@"'.format(meson.project_version()),
]

library_dependencies = [threads, zstd]

# With every symbol, for Jiffy's own programs.
static_libjiffy = static_library(
  'jiffy-internal',
  library_sources,
  c_args: library_arguments,
  dependencies: library_dependencies,
  pic: true,
)
libjiffy = declare_dependency(link_with: static_libjiffy, dependencies: library_dependencies)

# A wheel cannot hold the links that a version's names need.
if is_wheel
  placement = {'install_dir': package_folder / 'lib'}
else
  placement = {'version': meson.project_version(), 'soversion': 0}
endif

# The public libraries hold the same objects, and show only the functions of jiffy.h.
shared_libjiffy = shared_library(
  'jiffy',
  link_whole: static_libjiffy,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libjiffy.map',
  link_depends: 'libjiffy.map',
  dependencies: library_dependencies,
  install: true,
  kwargs: placement,
)
if is_wheel
  subdir_done()
endif

# Only within one object can the internal names be local, and so not clash with the caller's.
merged_object = custom_target(
  input: static_libjiffy,
  output: 'merged.o',
  command: [find_program('ld'), '-r', '--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
)
public_object = custom_target(
  input: merged_object,
  output: 'jiffy.o',
  command: [find_program('objcopy'), '-w', '--keep-global-symbol=jiffy_*', '@INPUT@', '@OUTPUT@'],
)
custom_target(
  input: public_object,
  output: 'libjiffy.a',
  command: [find_program('ar'), 'rcsD', '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: get_option('libdir'),
)

install_headers('../include/jiffy.h')
import('pkgconfig').generate(
  name: 'jiffy',
  description: 'Runs commands in jailed, reseeded clones of a virtual machine snapshot',
  version: meson.project_version(),
  libraries: ['-L${libdir}', '-ljiffy'],
  libraries_private: library_dependencies,
)
