# The network's two helpers. The sources that only read and decide are also built into tests.
packet_sources = files('stack/packet.c')
egress_sources = files(
  'gateway/hello.c',
  'gateway/inspector.c',
  'gateway/policy.c',
  'gateway/question.c',
  'gateway/request.c',
)

network_programs = []
foreach name, parts : {
  'stack': [
    [packet_sources, files('stack/connections.c', 'stack/main.c', 'stack/sockets.c')],
    [slirp],
  ],
  'gateway': [
    [
      egress_sources,
      files(
        'gateway/flows.c',
        'gateway/gateway.c',
        'gateway/journal.c',
        'gateway/main.c',
        'gateway/resolver.c',
        'gateway/streams.c',
      ),
    ],
    [cares, jansson],
  ],
}
  filters = custom_target(
    output: name + '-filters.c',
    command: executable(
      'compile-' + name + '-policy',
      policy_compiler_sources,
      name / 'syscalls.c',
      dependencies: libseccomp,
    ),
    capture: true,
  )
  network_programs += executable(
    'jiffy-' + name,
    parts[0],
    'helper.c',
    jail_enter_sources,
    filters,
    link_with: static_libjiffy,
    dependencies: [parts[1], libcap],
    install: true,
    install_dir: helper_folder,
  )
endforeach

subdir('import')
