subdir('acpi')

# Pure functions that check what a guest or a jailed program has sent. The fuzzers take them too.
untrusted_sources = files(
  'untrusted/changes.c',
  'untrusted/foreign_notes.c',
  'untrusted/frame.c',
  'untrusted/job_message.c',
  'untrusted/journal.c',
  'untrusted/listing.c',
  'untrusted/mount_text.c',
  'untrusted/processes.c',
  'untrusted/records.c',
  'untrusted/report.c',
  'untrusted/superblock.c',
  'untrusted/verdict.c',
)

library_sources = [
  bitmap_sources,
  channel_sources,
  error_sources,
  io_sources,
  quantity_sources,
  rule_sources,
  tree_sources,
  jail_spawn_sources,
  snapshot_reader_sources,
  untrusted_sources,
  dsdt,
  files(
    'acpi/acpi.c',
    'agent/grace.c',
    'agent/inquiry.c',
    'agent/process.c',
    'agent/request.c',
    'agent/result.c',
    'copy/converter.c',
    'copy/copy.c',
    'copy/overlay.c',
    'copy/transfer.c',
    'jail/cgroup.c',
    'jail/child.c',
    'jail/jailed.c',
    'jail/job.c',
    'jail/namespaces.c',
    'jail/reaper.c',
    'jail/rights.c',
    'jail/spawner.c',
    'jail/trial.c',
    'jail/walls.c',
    'kept/bed.c',
    'kept/keeper.c',
    'kept/kept.c',
    'kept/launch.c',
    'kept/line.c',
    'kept/remote.c',
    'prepare/build.c',
    'prepare/disk.c',
    'prepare/fit.c',
    'prepare/prepare.c',
    'prepare/settings.c',
    'prepare/working_set.c',
    'sandbox/amend.c',
    'sandbox/checkpoint.c',
    'sandbox/clone.c',
    'sandbox/driver.c',
    'sandbox/files.c',
    'sandbox/local.c',
    'sandbox/mounting.c',
    'sandbox/pool.c',
    'sandbox/processes.c',
    'sandbox/reset.c',
    'sandbox/sandbox.c',
    'sandbox/sharing.c',
    'sandbox/traits.c',
    'sandbox/trust.c',
    'sandbox/update.c',
    'sandbox/warden.c',
    'sandbox/watch.c',
    'store/digest.c',
    'store/draft.c',
    'store/export.c',
    'store/extents.c',
    'store/heat.c',
    'store/image.c',
    'store/importer.c',
    'store/intake.c',
    'store/memo.c',
    'store/publish.c',
    'store/store.c',
    'store/stored.c',
    'store/unpacker.c',
    'store/volume.c',
    'supplies/hot.c',
    'supplies/supplies.c',
    'system/cancel.c',
    'system/confinement.c',
    'system/emulated.c',
    'system/helper.c',
    'system/host.c',
    'system/links.c',
    'system/sizes.c',
    'system/thread.c',
    'upkeep/census.c',
    'upkeep/doctor.c',
    'upkeep/facts.c',
    'upkeep/prune.c',
    'vm/capture.c',
    'vm/ending.c',
    'vm/folders.c',
    'vm/machine.c',
    'vm/monitor.c',
    'vm/mounts.c',
    'vm/network.c',
    'vm/network_plan.c',
    'vm/ports.c',
    'vm/postponed.c',
    'vm/proxy.c',
    'vm/roster.c',
    'vm/secrets.c',
    'vm/servers.c',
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

install_headers('../../sdk/include/jiffy.h')
import('pkgconfig').generate(
  name: 'jiffy',
  description: 'Runs commands in jailed, reseeded clones of a virtual machine snapshot',
  version: meson.project_version(),
  libraries: ['-L${libdir}', '-ljiffy'],
  libraries_private: library_dependencies,
)
