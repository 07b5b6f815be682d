test_programs += executable('serve', 'serve.c', dependencies: libjiffy, build_by_default: false)
test_programs += executable(
  'relay',
  'relay.c',
  link_with: [folder_relay, command_server],
  build_by_default: false,
)
