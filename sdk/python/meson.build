interpreter_client = executable(
  'client',
  'guest/client.c',
  link_args: ['-static', '-s'],
  pie: false,
  install: is_wheel,
  install_dir: package_folder / 'guest',
)

if is_wheel
  custom_target(
    input: ['make_binding.py', '../include/jiffy.h'],
    output: '_header.py',
    command: [wheel_python, '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: package_folder,
  )
  install_subdir(
    'jiffyvm',
    install_dir: package_folder,
    strip_directory: true,
    exclude_directories: '__pycache__',
  )
  install_subdir(
    'guest',
    install_dir: package_folder,
    exclude_files: 'client.c',
    exclude_directories: ['__pycache__', 'jiffy_interpreter/__pycache__'],
  )
  install_data('../../debian/copyright', install_dir: package_folder) # of the guest's files
  install_data('launcher', rename: 'jiffy', install_dir: get_option('bindir'))
endif
