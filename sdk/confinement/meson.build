# What Jiffy needs inside a container, and on a host that restricts user namespaces.

# Static, so that no variable of the caller's can load code into it.
spawn_program = executable(
  'jiffy-spawn',
  link_whole: static_library('spawn', 'main.c', '../lib/io.c', jail_spawn_sources, pic: true),
  link_args: '-static-pie',
  pie: false, # -static-pie replaces Meson's -pie
  install: true,
  install_dir: helper_folder,
)

install_data(
  'allow-namespaces',
  'container.apparmor',
  'seccomp.json',
  'spawn.apparmor',
  install_dir: is_wheel ? package_folder / 'share/jiffy' : get_option('datadir') / 'jiffy',
)
