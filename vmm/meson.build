# Static, so that the monitor starts fast and needs no file once it is in its empty root.
liburing = dependency('liburing', static: true)
libcap = dependency('libcap', static: true)

processor_sources = files('cpu.c', 'cpuid/cpuid.c', 'cpuid/cpuid_allowed.c', 'msr.c')
monitor_sources = processor_sources + files(
  'board.c',
  'boot/loader.c',
  'bus.c',
  'changes.c',
  'control.c',
  'disks.c',
  'loop.c',
  'machine.c',
  'main.c',
  'memory/growth.c',
  'memory/owned.c',
  'prefetch.c',
  'report.c',
  'thread.c',
  'vcpu.c',
  'vm.c',
)
monitor_core = static_library(
  'monitor',
  monitor_sources,
  device_sources,
  snapshot_sources,
  jail_enter_sources,
  jail_filters,
  dependencies: [liburing, libcap],
  pic: true,
)

monitor_dependency = declare_dependency(
  link_whole: monitor_core,
  link_args: '-static-pie',
  dependencies: [liburing, libcap, threads],
)
monitor_program = executable(
  'jiffy-vmm',
  dependencies: monitor_dependency,
  pie: false, # -static-pie replaces Meson's -pie
  install: true,
  install_dir: helper_folder,
)
