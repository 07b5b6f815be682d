relay_sources = files('relay.c', 'terminal.c')
option_sources = files('options.c', 'output.c', 'terminal.c', 'values.c')

jiffy = executable(
  'jiffy',
  files(
    'boot.c',
    'call.c',
    'commands.c',
    'copy.c',
    'doctor.c',
    'kept.c',
    'main.c',
    'network.c',
    'relay.c',
    'run.c',
    'store.c',
  ),
  option_sources,
  dependencies: [libjiffy, dependency('jansson')],
  install: true,
)
