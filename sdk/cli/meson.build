option_sources = terminal_sources + files(
  'environment.c',
  'options.c',
  'print/output.c',
  'secrets.c',
  'values.c',
)

jiffy = executable(
  'jiffy',
  files(
    'boot.c',
    'call.c',
    'commands.c',
    'copy.c',
    'diff.c',
    'doctor.c',
    'entrypoint.c',
    'kept.c',
    'main.c',
    'network.c',
    'print/encode.c',
    'prune.c',
    'run.c',
    'store.c',
    'volume.c',
  ),
  option_sources,
  relay_sources,
  dependencies: [libjiffy, jansson],
  install: true,
  install_dir: program_folder,
)
