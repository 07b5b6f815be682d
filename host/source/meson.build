source_program = executable(
  'jiffy-source',
  files('layout.c', 'main.c', 'registry.c', 'tell.c', 'walk.c'),
  dependencies: [libjiffy, archive, nettle],
  install: true,
  install_dir: helper_folder,
)
