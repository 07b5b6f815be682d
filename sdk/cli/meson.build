relay_sources = files('relay.c', 'terminal.c')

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
    'options.c',
    'output.c',
    'run.c',
    'store.c',
    'values.c',
  ),
  relay_sources,
  dependencies: [libjiffy, dependency('jansson')],
  install: true,
)
