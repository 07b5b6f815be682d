# Static, so that no variable of the caller's can load code into it.
spawn_program = executable(
  'jiffy-spawn',
  link_whole: static_library('spawn', 'main.c', io_sources, jail_spawn_sources, pic: true),
  link_args: '-static-pie',
  pie: false, # -static-pie replaces Meson's -pie
  install: true,
  install_dir: helper_folder,
)
