relay_sources = files('relay.c', 'terminal.c')

jiffy = executable(
  'jiffy',
  files(
    'boot.c',
    'doctor.c',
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
