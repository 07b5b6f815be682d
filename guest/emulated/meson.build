# The kernel and the initial RAM disk of the machine that jiffy emulate runs.

emulated_init = executable(
  'emulated-init',
  files('launcher.c', 'main.c', 'mounts.c'),
  link_with: command_server,
  link_args: ['-static', '-s'],
  pie: false,
)

# The generic flavour, since the guest's lacks 9p. These are all the modules that the machine has.
emulated_kernel = custom_target(
  'emulated-kernel',
  output: ['emulated-vmlinux', 'modules.tar', 'kernel-notice'],
  command: [
    unpack_kernel,
    '--package=linux-image-6.12-amd64',
    '--deb=' + get_option('emulated_kernel_deb'),
    '--option=emulated_kernel_deb',
    ['--elf', '@OUTPUT0@', '--modules', '@OUTPUT1@', '--notice', '@OUTPUT2@'],
    ['virtio_pci', 'virtio_console', 'virtio_blk', 'virtio_net', '9pnet_virtio'],
    ['9p', 'overlay', 'crc32c_generic', 'ext4', 'kvm_amd', 'loop', 'tun', 'veth'],
  ],
  install: true,
  install_dir: [helper_folder, false, false],
)

custom_target(
  'emulated-initrd',
  input: [emulated_init, emulated_kernel[1]],
  output: 'emulated-initrd',
  command: [make_initrd, '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: helper_folder,
)
