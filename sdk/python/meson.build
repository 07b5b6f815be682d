interpreter_client = executable(
  'client',
  '../../guest/interpreter/client.c',
  message_sources,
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
    '../../guest/interpreter',
    install_dir: package_folder / 'guest',
    strip_directory: true,
    exclude_files: 'client.c',
    exclude_directories: ['__pycache__', 'jiffy_interpreter/__pycache__'],
  )
  install_data('launcher', rename: 'jiffy', install_dir: get_option('bindir'))

  # Each entry is a kind, a source of others' work, and the file of the wheel that holds it.
  libexec = 'libexec/jiffy'
  contents = [
    ['--linked', jiffy, 'bin/jiffy'],
    ['--linked', shared_libjiffy, 'lib/libjiffy.so'],
    ['--linked', interpreter_client, 'guest/client'],
    ['--linked', agent, libexec / 'initrd'],
    ['--linked', emulated_init, libexec / 'emulated-initrd'],
    ['--kernel', guest_kernel[3], libexec / 'vmlinux'],
    ['--kernel', guest_kernel[3], libexec / 'initrd'],
    ['--kernel', emulated_kernel[2], libexec / 'emulated-vmlinux'],
    ['--kernel', emulated_kernel[2], libexec / 'emulated-initrd'],
    ['--copied', find_program('busybox').full_path(), libexec / 'default.ext4'],
  ]
  if llhttp_sources.length() > 0
    contents += ['--copied', llhttp_folder / 'llhttp.c', libexec / 'jiffy-proxy']
  endif
  programs = [monitor_program, keeper_program, source_program, spawn_program, emulate]
  foreach program : programs + helper_programs
    contents += ['--linked', program, libexec / program.name()]
  endforeach

  # Each copy looks for the others in its own folder.
  foreach name : copied_libraries
    found = run_command(cc.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
    custom_target(
      input: found,
      output: name,
      command: [find_program('patchelf'), '--set-rpath', '$ORIGIN', '--output', '@OUTPUT@', '@INPUT@'],
      install: true,
      install_dir: helper_folder / 'lib',
    )
    contents += ['--copied', found, libexec / 'lib' / name]
  endforeach

  custom_target(
    input: 'make_notices.py',
    output: 'NOTICES.txt',
    command: [wheel_python, '@INPUT@', '@OUTPUT@', contents],
    install: true,
    install_dir: package_folder,
  )
endif
