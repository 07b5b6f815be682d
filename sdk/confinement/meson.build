# What Jiffy needs inside a container, and on a host that restricts user namespaces.

install_data(
  'allow-namespaces',
  'container.apparmor',
  'seccomp.json',
  'spawn.apparmor',
  install_dir: is_wheel ? package_folder / 'share/jiffy' : get_option('datadir') / 'jiffy',
)
