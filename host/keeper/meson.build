keeper_sources = files('life.c', 'main.c', 'requests.c', 'settings.c', 'word.c')
keeper_program = executable(
  'jiffy-keeper',
  keeper_sources,
  dependencies: libjiffy,
  install: true,
  install_dir: helper_folder,
)
