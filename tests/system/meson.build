probe = executable(
  'probe',
  'programs/probe.c',
  link_args: ['-static', '-s'],
  pie: false,
  build_by_default: false,
)
test_programs += custom_target(
  output: 'probe.ext4',
  input: probe,
  command: [make_image, '@OUTPUT@', '--add', '@INPUT@', '/bin/probe'],
)
test_programs += executable('driver', 'programs/driver.c', dependencies: libjiffy, build_by_default: false)

# Each test monitor is the real one, with these functions replaced by those in monitor_faults.c.
test_monitors = {
  'an-hour-later': ['clock_gettime'],
  'fewer-features': ['vm_call'],
  'forbidden-call': ['reseed_read'],
  'forbidden-ioctl': ['board_add_connection'],
  'keyless-slot': ['board_is_gated'],
  'keyless-state': ['board_recent_console'],
  'never-answers': ['vsock_connect'],
  'no-acknowledgement': ['reseed_write'],
  'no-io-uring': ['io_uring_queue_init'],
  'no-reseed': ['vmgenid_announce', 'reseed_offer'],
  'no-restore': ['vm_part_state'],
  'no-vmgenid': ['vmgenid_announce'],
}
monitor_faults = static_library('monitor-faults', 'programs/monitor_faults.c', build_by_default: false)
foreach name, functions : test_monitors
  test_programs += executable(
    'vmm-' + name,
    dependencies: monitor_dependency,
    link_whole: monitor_faults,
    link_args: '-Wl,--wrap=' + ',--wrap='.join(functions),
    pie: false,
    build_by_default: false,
  )
endforeach

test_programs += executable(
  'vmm-jail-probe',
  'programs/jail_probe.c',
  dependencies: monitor_dependency,
  link_args: '-Wl,--wrap=machine_build',
  pie: false,
  build_by_default: false,
)

test_programs += custom_target(
  output: 'initrd-optional-reseed',
  input: [
    executable(
      'agent-optional-reseed',
      'programs/agent_faults.c',
      agent_sources,
      link_with: [folder_relay, command_server],
      link_args: ['-static', '-s', '-Wl,--wrap=entropy_reseed'],
      pie: false,
      build_by_default: false,
    ),
    guest_modules,
  ],
  command: [make_initrd, '@OUTPUT@', '@INPUT@'],
)

test_programs += executable(
  'counter',
  'programs/counter.c',
  link_args: ['-static', '-s'],
  pie: false,
  build_by_default: false,
)

test_programs += executable('describe', 'programs/describe.c', build_by_default: false)
test_programs += custom_target(
  input: 'programs/describe.c',
  output: 'describe-musl',
  command: ['env', 'musl-gcc', '-O2', '-s', '-D_GNU_SOURCE', '@INPUT@', '-o', '@OUTPUT@'],
)
