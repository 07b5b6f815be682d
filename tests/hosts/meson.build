test_programs += custom_target(
  input: 'boot_sector.S',
  output: 'boot-sector',
  command: [
    cc.cmd_array(),
    ['-nostdlib', '-static', '-Wl,--oformat=binary,-Ttext=0x7c00,-e0,--build-id=none'],
    ['@INPUT@', '-o', '@OUTPUT@'],
  ],
)
