# The network's two helpers. The sources that only read and decide are also built into tests.
packet_sources = files('stack/packet.c')
egress_sources = files(
  'gateway/hello.c',
  'gateway/inspector.c',
  'gateway/policy.c',
  'gateway/question.c',
  'gateway/request.c',
)

foreach name, parts : {
  'stack': [
    [packet_sources, files('stack/connections.c', 'stack/main.c', 'stack/sockets.c')],
    # Its pkg-config file asks for GLib's development files, which nothing here needs.
    [cc.find_library('slirp', has_headers: 'slirp/libslirp.h')],
  ],
  'gateway': [
    [
      egress_sources,
      files(
        'gateway/flows.c',
        'gateway/journal.c',
        'gateway/main.c',
        'gateway/resolver.c',
        'gateway/streams.c',
      ),
    ],
    [dependency('libcares'), dependency('jansson')],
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
  executable(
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
