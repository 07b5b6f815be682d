# The default guest, made from Debian's packages: a kernel, an initial RAM disk and a root disk.

python = [find_program('/usr/bin/python3', 'python3'), '-B']

unpack_kernel = [python, files('unpack_kernel.py')]
# Takes OUTPUT INIT MODULES.
make_initrd = [python, files('make_initrd.py')]
# Takes OUTPUT, and any number of --add FILE PATH_IN_IMAGE.
make_image = [python, files('make_image.py'), '--busybox', find_program('busybox')]

# What tuned.config builds in beside the machine's drivers, mostly for containers.
on_demand = [
  'overlay,fuse,loop,binfmt_misc,tun,veth,bridge,br_netfilter,unix_diag,udp_diag',
  'nf_conntrack_netlink,nf_tables,nft_chain_nat,nft_compat,nft_ct,nft_fib_inet,nft_masq,nft_nat',
  'xt_MASQUERADE,xt_addrtype,xt_comment,xt_conntrack,xt_mark,xt_multiport,xt_nat,xt_tcpudp',
]

guest_kernel = custom_target(
  'guest-kernel',
  output: ['vmlinux', 'bzImage', 'modules.tar', 'kernel-notice'],
  command: [
    unpack_kernel,
    '--package=linux-image-6.12-cloud-amd64',
    '--deb=' + get_option('guest_kernel_deb'),
    '--option=guest_kernel_deb',
    ['--elf', '@OUTPUT0@', '--bzimage', '@OUTPUT1@', '--modules', '@OUTPUT2@'],
    ['--notice', '@OUTPUT3@'],
    '--on-demand=' + ','.join(on_demand),
    ['virtio_mmio', 'virtio_blk', 'vmw_vsock_virtio_transport', 'virtio_balloon'],
    ['virtio_net', 'vsock_loopback', 'tcp_diag', 'crc32c_generic', 'ext4'],
  ],
  install: true,
  install_dir: [helper_folder, false, false, false],
)
guest_vmlinux = guest_kernel[0]
guest_bzimage = guest_kernel[1]
guest_modules = guest_kernel[2]

guest_initrd = custom_target(
  'initrd',
  input: [agent, guest_modules],
  output: 'initrd',
  command: [make_initrd, '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: helper_folder,
)

default_image = custom_target(
  'default-image',
  output: 'default.ext4',
  command: [make_image, '@OUTPUT@'],
  install: true,
  install_dir: helper_folder,
)
