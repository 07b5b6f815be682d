keeper_program = executable(
  'jiffy-keeper',
  'main.c',
  dependencies: libjiffy,
  install: true,
  install_dir: helper_folder,
)
